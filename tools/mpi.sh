# shellcheck shell=bash
# Starting ranks on this machine alone, whoever the user is and however few its cores.

# run_ranks COUNT COMMAND...
run_ranks() {
    OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_btl=self,vader \
        OMPI_MCA_btl_vader_single_copy_mechanism=none OMPI_MCA_plm_rsh_agent='' \
        OMPI_MCA_rmaps_base_oversubscribe=1 mpirun -n "$@"
}
