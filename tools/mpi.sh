# shellcheck shell=bash
# Starting ranks on this machine alone, whoever the user is and however few its cores. Open MPI 4
# reads the OMPI_ form of oversubscription, and 5 the PRTE_ form.

# run_ranks COUNT COMMAND...
run_ranks() {
    OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_btl=self,vader \
        OMPI_MCA_btl_vader_single_copy_mechanism=none OMPI_MCA_plm_rsh_agent='' \
        OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe \
        mpirun -n "$@"
}
