"""Fine-tuning: what a step computes, resuming, and what is never overwritten."""

import json
import shutil
import subprocess
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import tiny
from safetensors.numpy import load_file

import ebbgrad
from ebbgrad.models import LanguageModel

ROOT = Path(__file__).parents[2]


def losses(steps):
    return [step.loss if hasattr(step, "loss") else step["loss"] for step in steps]


def test_every_token_of_a_step_has_the_same_weight_however_it_is_batched(model, data):
    whole = LanguageModel(model).evaluate(data)
    runs = [
        LanguageModel(model).finetune(data, epochs=4, lr=0.01, batch=batch, accumulate=accumulate)
        for batch, accumulate in [(7, 1), (1, 7), (3, 3)]
    ]
    assert (runs[0][0].loss, runs[0][0].tokens) == (pytest.approx(whole.loss), whole.tokens)
    assert all(losses(run) == pytest.approx(losses(runs[0]), abs=1e-4) for run in runs)
    assert runs[0][-1].loss < 0.9 * whole.loss


def test_an_epoch_takes_each_row_once_in_an_order_of_its_own(model, write_rows):
    data = write_rows({"text": "x" * count} for count in range(1, 22))
    first, again, other = (
        [step.tokens for step in LanguageModel(model).finetune(data, epochs=2, seed=seed)]
        for seed in (0, 0, 1)
    )
    assert sorted(first[:21]) == sorted(first[21:]) == list(range(1, 22))
    assert first == again != other and first[:21] != first[21:]


def test_the_folder_has_pefts_files_and_a_plot(ebb, model, data, tmp_path):
    out = tmp_path / "a/b"
    steps = ebb(
        "finetune",
        model,
        data,
        "-o",
        out,
        "--rank",
        2,
        "--targets",
        "v_proj,up_proj",
        "--epochs",
        2,
        "--batch",
        4,
        "--validation",
        data,
    )
    assert [list(step) for step in steps[:2]] == [
        ["step", "loss", "tokens", "seconds"],
        ["step", "loss", "tokens", "seconds", "validation_loss"],
    ]
    assert [step["step"] for step in steps] == [1, 2, 3, 4]
    assert steps[-1]["validation_loss"] == pytest.approx(
        ebb("evaluate", model, data, "--adapter", out)[0]["loss"]
    )
    settings = json.loads((out / "adapter_config.json").read_text())
    assert [
        settings[key] for key in ("r", "lora_alpha", "target_modules", "base_model_name_or_path")
    ] == [2, 4, ["v_proj", "up_proj"], str(model)]
    weights = load_file(out / "adapter_model.safetensors")
    assert len(weights) == 8 and weights[
        "base_model.model.model.layers.1.mlp.up_proj.lora_B.weight"
    ].shape == (64, 2)
    curves = ElementTree.parse(out / "loss.svg").findall("{*}polyline")
    assert [len(curve.get("points").split()) for curve in curves] == [4, 2]


def test_killed_again_and_again_it_ends_with_the_bits_of_an_unbroken_run(
    ebb, model, data, tmp_path
):
    start = tiny.save_adapter(tmp_path / "start", model, lora_dropout=0.2)
    command = [
        "finetune",
        model,
        data,
        "--steps",
        400,
        "--batch",
        2,
        "--adapter",
        start,
        "--validation",
        data,
        "-o",
    ]
    expected = losses(ebb(*command, tmp_path / "whole"))
    for attempt in range(8):
        with subprocess.Popen(
            [ebb.path, *map(str, command), tmp_path / "broken", "--json"],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        ) as process:
            if attempt:
                process.stdout.readline()
            time.sleep(0.004 * attempt)
            process.kill()
    rest = ebb(*command, tmp_path / "broken")
    assert len(rest) < 400 and losses(rest) == expected[400 - len(rest) :]
    whole = tiny.contents(tmp_path / "whole")
    assert all(
        tiny.contents(tmp_path / "broken")[name] == whole[name]
        for name in whole
        if "checkpoint" not in name
    )


def test_a_finished_run_can_be_extended_and_mends_its_adapter(ebb, model, data, tmp_path):
    expected = losses(ebb("finetune", model, data, "-o", tmp_path / "whole", "--steps", 9))
    command = ["finetune", model, data, "-o", tmp_path / "out", "--steps"]
    assert losses(ebb(*command, 4) + ebb(*command, 9)) == expected
    (tmp_path / "out/adapter_model.safetensors").unlink()
    assert ebb(*command, 9) == []
    assert (
        len(
            {
                (tmp_path / name / "adapter_model.safetensors").read_bytes()
                for name in ("out", "whole")
            }
        )
        == 1
    )


def test_a_run_that_format_1_stored_resumes(ebb, tmp_path):
    stored = ROOT / "tests/stored"
    command = [
        "finetune",
        stored / "tiny-llama",
        stored / "tuning-1/data.jsonl",
        "--rank",
        1,
        "--lr",
        0.01,
        "--steps",
        6,
        "-o",
    ]
    shutil.copytree(stored / "tuning-1", tmp_path / "old")
    assert losses(ebb(*command, tmp_path / "old")) == pytest.approx(
        losses(ebb(*command, tmp_path / "new"))[2:], abs=1e-4
    )


def test_other_data_or_settings_overwrite_nothing(ebb, model, data, write_rows, tmp_path):
    out = tmp_path / "out"
    ebb("finetune", model, data, "-o", out, "--steps", 3)
    before = tiny.contents(out)
    changes = {
        "rank 8, and not 4": ["--rank", 4],
        "alpha 16, and not 1": ["--alpha", 1],
        "targets": ["--targets", "q_proj"],
        "learning rate 0.0002, and not 0.1": ["--lr", 0.1],
        "batch": ["--batch", 2],
        "accumulate": ["--accumulate", 2],
        "context": ["--context", 100],
        "seed": ["--seed", 1],
        "special": ["--special"],
        "starting adapter": ["--adapter", out],
        "has taken 3 steps": ["--steps", 2],
    }
    for phrase, options in changes.items():
        ebb.refuses(phrase, "finetune", model, data, "-o", out, *options)
    ebb.refuses("other data", "finetune", model, write_rows([{"text": "abc"}], "other"), "-o", out)
    ebb.refuses(
        "model differs",
        "finetune",
        tiny.save_model(tmp_path / "other-model", rope_theta=9.0),
        data,
        "-o",
        out,
    )
    assert tiny.contents(out) == before


def test_the_same_model_and_data_in_other_files_resume(ebb, model, data, tmp_path):
    ebb("finetune", model, data, "-o", tmp_path / "out", "--steps", 3)
    (tmp_path / "saved.json").write_bytes(data.read_bytes().replace(b"\n", b"\r\n"))
    steps = ebb(
        "finetune",
        tiny.save_model(tmp_path / "copy"),
        tmp_path / "saved.json",
        "-o",
        tmp_path / "out",
    )
    assert steps[0]["step"] == 4


def test_a_folder_that_is_someone_elses_is_refused(ebb, model, data, tmp_path):
    start = tiny.save_adapter(tmp_path / "start", model)
    before = tiny.contents(start)
    ebb.refuses("holds an adapter", "finetune", model, data, "-o", start, "--adapter", start)
    ebb.refuses("or a model", "finetune", model, data, "-o", model)
    ebb.refuses(
        "has its own",
        "finetune",
        model,
        data,
        "-o",
        tmp_path / "out",
        "--adapter",
        start,
        "--rank",
        8,
    )
    assert tiny.contents(start) == before

    def compete(step):
        if step.step < step.steps:
            ebb.refuses("another run", "finetune", model, data, "-o", tmp_path / "out")

    assert len(LanguageModel(model).finetune(data, tmp_path / "out", steps=2, on_step=compete)) == 2


def test_one_model_resumes_its_own_run_unless_its_adapter_was_changed(model, data, tmp_path):
    def interrupt(step):
        if step.step == 3:
            raise KeyboardInterrupt

    expected, lm = losses(LanguageModel(model).finetune(data, steps=9)), LanguageModel(model)
    with pytest.raises(KeyboardInterrupt):
        lm.finetune(data, tmp_path / "out", on_step=interrupt)
    rest = lm.finetune(data, tmp_path / "out") + lm.finetune(data, tmp_path / "out", steps=9)
    assert losses(rest) == expected[rest[0].step - 1 :] and rest[0].step > 1
    lm.finetune(data, steps=1)
    with pytest.raises(ValueError, match="starting adapter"):
        lm.finetune(data, tmp_path / "out", steps=12)
    with pytest.raises(FileNotFoundError):
        lm.finetune(tmp_path / "none", tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_a_refused_run_leaves_the_model_as_it_was(model, data, tmp_path):
    LanguageModel(model).finetune(data, tmp_path / "out", steps=2)
    lm = LanguageModel(model)
    with pytest.raises(ValueError, match="other settings"):
        lm.finetune(data, tmp_path / "out", rank=3)
    assert lm.finetune(data, tmp_path / "out")[0].step == 3


def test_a_run_that_diverges_stops_and_keeps_its_last_sound_adapter(ebb, model, data, tmp_path):
    result = ebb.run("finetune", model, data, "-o", tmp_path / "out", "--lr", 1e30, "--steps", 50)
    assert result.returncode == 1 and "lower learning rate" in result.stderr
    assert all(
        np.isfinite(x).all() for x in load_file(tmp_path / "out/adapter_model.safetensors").values()
    )


def test_a_budget_bounds_the_process_and_changes_no_bit(ebb, tmp_path):
    model = tiny.save_model(
        tmp_path / "model", hidden_size=256, intermediate_size=1024, num_hidden_layers=24
    )
    (tmp_path / "text").write_text(tiny.TEXT * 10)

    def run(budget):
        result = ebb.run(
            "finetune",
            model,
            tmp_path / "text",
            "-o",
            tmp_path / budget,
            "--steps",
            2,
            "--budget",
            budget,
            "--threads",
            2,
        )
        assert result.returncode == 0, result.stderr
        return int(result.stderr.split(" MiB")[-2].split()[-1]), (
            tmp_path / budget / "adapter_model.safetensors"
        ).read_bytes()

    (ample, expected), (tight, adapter) = run("auto"), run("80M")
    assert tight <= 80 < ample and adapter == expected
    ebb.refuses(
        "too few", "finetune", model, tmp_path / "text", "-o", tmp_path / "none", "--budget", "8M"
    )


@pytest.mark.skipif(not ebbgrad.distributed.is_available(), reason="needs MPI")
def test_ranks_follow_one_process_and_resume(ebb, model, data, tmp_path):
    command = [
        "finetune",
        model,
        data,
        "--batch",
        3,
        "--lr",
        0.01,
        "--validation",
        data,
        "--json",
        "--steps",
    ]

    def run_ranks(*arguments):
        script = 'source "$0/tools/mpi.sh"; run_ranks "$@"'
        output = subprocess.check_output(
            ["bash", "-c", script, ROOT, "2", ebb.path, *map(str, arguments)],
            text=True,
            timeout=120,
        )
        return [json.loads(line) for line in output.splitlines()]

    alone = ebb(*command, 7, "-o", tmp_path / "alone")
    together = run_ranks(*command, 4, "-o", tmp_path / "out") + run_ranks(
        *command, 7, "-o", tmp_path / "out"
    )
    assert [step["tokens"] for step in together] == [step["tokens"] for step in alone]
    assert losses(together) == pytest.approx(losses(alone), abs=1e-4)
    assert together[-1]["validation_loss"] == pytest.approx(alone[-1]["validation_loss"], abs=1e-4)
