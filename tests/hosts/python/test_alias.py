"""The torch alias, with no library but ours. tests/alias has those of other people."""

import hashlib
import subprocess
import sys
import textwrap
from collections import OrderedDict, namedtuple

import numpy as np
import pytest

import ebbgrad
from ebbgrad.utils import _pytree


@pytest.fixture
def launch(tmp_path):
    def run(code, *arguments):
        (tmp_path / "program.py").write_text(textwrap.dedent(code))
        command = [sys.executable, "-m", "ebbgrad", *(arguments or ["program.py"])]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)

    return run


def printed(result):
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.split("\n")[:-1]


def test_importing_ebbgrad_alone_changes_nothing(run_python):
    code = """
        import sys
        finders = list(sys.meta_path)
        import ebbgrad, ebbgrad.compat
        print("torch" in sys.modules, finders == sys.meta_path, hasattr(ebbgrad, "fx"), end=" ")
        print(ebbgrad.int8)
    """
    assert run_python(code) == "False True False ebbgrad.int8\n"


def test_torch_is_ebbgrad_even_beside_another(launch, tmp_path):
    (tmp_path / "torch").mkdir()
    for name in ("__init__", "sparse"):
        (tmp_path / "torch" / f"{name}.py").write_text("raise SystemExit('the other one')")
    code = """
        import importlib.metadata, ebbgrad, torch, torch.nn.functional as F, torch.models
        from torch.nn.modules.batchnorm import _BatchNorm
        print(torch is ebbgrad, F is ebbgrad.nn.functional, torch.models is ebbgrad.models)
        print(issubclass(torch.nn.BatchNorm2d, _BatchNorm), torch.bfloat16)
        print(importlib.metadata.version("torch") == torch.__version__ > "2.9")
        for use in ("import torch.sparse", "import torch.jit.frontend", "torch.nn.LazyLinear",
                    "torch.ones(1).to_sparse()", "torch.fx.Tracer()", "torch.vmap(abs)",
                    "torch.ones(1, dtype=torch.complex64)", "torch.ones(1).to(torch.uint16)"):
            try:
                exec(use)
            except Exception as error:
                print("ebbgrad lacks" in str(error))
    """
    assert printed(launch(code)) == ["True True True", "True torch.bfloat16", *["True"] * 9]


def test_it_refuses_once_pytorch_is_imported(run_python):
    code = """
        import sys, types, ebbgrad.compat
        sys.modules["torch"] = types.ModuleType("torch")
        try:
            ebbgrad.compat.install()
        except ImportError as error:
            print(error, hasattr(ebbgrad, "fx"))
    """
    assert run_python(code).startswith("PyTorch is already imported")


@pytest.mark.parametrize("target", [["program.py"], ["-m", "program"]])
def test_a_program_gets_its_own_arguments_and_exit_status(launch, target):
    arguments = ["--budget", "x", "--", "-m", "--help"]
    code = "import sys; print(__name__, sys.argv[1:]); sys.exit(3)"
    result = launch(code, "--budget", "1G", *target, *arguments)
    assert (result.returncode, result.stdout) == (3, f"__main__ {arguments}\n")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--report"], "name a script"),
        (["no.py"], "no.py"),
        (["--budget", "lots", "program.py"], "lots"),
    ],
)
def test_a_bad_command_names_its_fault(launch, arguments, cause):
    result = launch("print('ran')", *arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr.splitlines()[-1]


def test_the_budget_holds_and_the_report_comes_even_after_an_error(launch):
    code = "import torch; kept = torch.ones(1 << 20); torch.ones(1 << 22)"
    result = launch(code, "--budget", "8M", "--report", "program.py")
    assert result.returncode == 1
    assert "OutOfMemoryError" in result.stderr
    assert "peak" in result.stderr.partition("OutOfMemoryError")[2].lower()


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_have_the_alias(launch, method):
    code = f"""
        import torch

        def collate(rows):
            return torch.tensor(rows), torch.__name__

        if __name__ == "__main__":
            for batch, name in torch.utils.data.DataLoader(
                range(4), 2, num_workers=2, collate_fn=collate, multiprocessing_context={method!r}
            ):
                print(batch.tolist(), name)
    """
    assert printed(launch(code)) == ["[0, 1] ebbgrad", "[2, 3] ebbgrad"]


def test_what_a_script_asks_before_it_chooses_the_cpu():
    assert not ebbgrad.cuda.is_available()
    assert not ebbgrad.backends.mps.is_available()
    assert ebbgrad.accelerator.device_count() == 0
    model = ebbgrad.nn.Linear(1, 1)
    for decorate in (ebbgrad.compile, ebbgrad.compile(mode="default"), ebbgrad.jit.script):
        assert decorate(model) is model
    with pytest.raises(RuntimeError, match="CPU only"):
        model.cuda()


def test_inference_mode_records_nothing():
    x = ebbgrad.ones(1, requires_grad=True)
    for decorate in (ebbgrad.inference_mode, ebbgrad.inference_mode()):
        assert decorate(lambda: (x * 2).requires_grad or ebbgrad.is_grad_enabled())() is False
    with ebbgrad.inference_mode(), ebbgrad.inference_mode(False):
        assert (x * 2).requires_grad


def test_the_hub_keeps_only_a_download_whose_hash_fits(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    ebbgrad.save({"x": ebbgrad.ones(2)}, source := tmp_path / "net-00000000.pth")
    with pytest.raises(RuntimeError, match="SHA-256"):
        ebbgrad.hub.load_state_dict_from_url(source.as_uri(), check_hash=True)
    assert not list((tmp_path / "hub" / "checkpoints").iterdir())
    digest = hashlib.sha256(source.read_bytes()).hexdigest()
    source = source.rename(tmp_path / f"net-{digest[:8]}.pth")
    for _ in range(2):
        state = ebbgrad.hub.load_state_dict_from_url(source.as_uri(), check_hash=True)
        assert state["x"].tolist() == [1, 1]
        source.unlink(missing_ok=True)


def test_a_tree_is_rebuilt_around_new_leaves():
    pair = namedtuple("Pair", "a b")
    tree = [OrderedDict(k=pair(1, "text")), (2,), None]
    assert _pytree.tree_leaves(tree) == [1, "text", 2, None]
    doubled = _pytree.tree_map_only(int, lambda x: 2 * x, tree)
    assert repr(doubled) == repr([OrderedDict(k=pair(2, "text")), (4,), None])


def test_assert_close_goes_by_the_dtype_and_looks_into_containers():
    one, check = ebbgrad.ones(2), ebbgrad.testing.assert_close
    check({"a": [one + 1e-6, 2]}, {"a": [one, 2]})
    for actual in (one + 1e-4, one.double(), one[:1], one * ebbgrad.nan):
        with pytest.raises(AssertionError):
            check([actual], [one])


@pytest.mark.parametrize("target", [["program.py"], ["-m", "program"]])
def test_the_main_module_lasts_until_exit(launch, tmp_path, target):
    code = """
        import atexit, os, pickle
        class Own:
            def method(self): pass
        log = open("log.txt", "w")
        log.write("kept")
        atexit.register(lambda: print(os.path.isabs(__file__), bool(pickle.dumps(Own()))))
    """
    assert printed(launch(code, *target)) == ["True True"]
    assert (tmp_path / "log.txt").read_text() == "kept"


def test_copies_and_small_files_do_not_depend_on_their_files(launch):
    code = """
        import copy, resource, torch
        from safetensors.torch import load_file, save_file
        save_file({"x": torch.ones(1 << 21)}, "large")
        save_file({"x": torch.ones(3), "y": torch.ones(3, dtype=torch.int8)}, "small")
        x = load_file("large")["x"]
        copies = [x.clone(), x.double(), copy.deepcopy(x)]
        print(x.is_file_backed)
        open("large", "wb").close()
        resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
        copies += [load_file("small")["x"] for _ in range(40)]
        print(all(each.min() == 1 for each in copies))
    """
    assert printed(launch(code)) == ["True", "True"]


def test_saving_more_than_the_budget_says_so(launch):
    code = """
        import sys, torch
        from safetensors.torch import load_file, save_file
        save_file({str(n): torch.ones(1 << 19) for n in range(4)}, "large")
        with torch.memory.budget("5M"):
            save_file(load_file("large"), "again")
    """
    assert "OutOfMemoryError" in launch(code).stderr.splitlines()[-1]


def test_idioms_of_older_scripts():
    x = ebbgrad.autograd.Variable(ebbgrad.ones(1), requires_grad=True)
    model = ebbgrad.nn.DataParallel(ebbgrad.nn.Linear(1, 1, bias=False))
    model(x).backward()
    assert x.grad.item() == model.state_dict()["module.weight"].item()
    assert isinstance(np.exp(x.detach()), ebbgrad.autograd.Variable)
