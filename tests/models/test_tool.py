"""The ebb tool's own part: its command line, and what it prints."""

import json
import math
import os
import pty
import re
import subprocess

import pytest
import tiny

from ebbgrad.models import LanguageModel


def test_generate_prints_the_text_or_one_object(ebb, model):
    lm, command = LanguageModel(model), ["generate", model, "Hi <|im_end|>", "--tokens", 9]
    (result,) = ebb(*command, "--temperature", 0)
    assert (
        result["prompt_ids"] == lm.tokenizer.encode("Hi <|im_end|>")
        and 2 not in result["prompt_ids"]
    )
    assert result["ids"] == [piece.id for piece in lm.stream(result["prompt_ids"], tokens=9)]
    assert result["prompt_seconds"] > 0 and result["seconds"] > 0
    assert (
        subprocess.check_output([ebb.path, *map(str, command), "--temperature", "0"]).decode()
        == result["text"] + "\n"
    )
    assert ebb(*command, "--special")[0]["prompt_ids"][-1] == 2
    assert ebb(*command, "--seed", 4, "--top-p", 0.9)[0]["text"] == lm.generate(
        "Hi <|im_end|>", tokens=9, temperature=0.7, top_p=0.9, seed=4
    )


def test_chat_wraps_the_prompt_in_the_template(ebb, model):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "-5?"}]
    for options, own in [(["--chat"], messages[1:]), (["--system", "Be brief."], messages)]:
        result = ebb.run("generate", model, *options, "--tokens", 1, "--json", "--", "-5?")
        assert json.loads(result.stdout)["prompt_ids"] == LanguageModel(
            model
        ).tokenizer.encode_chat(own, generation_prompt=True)


def test_evaluate_prints_the_loss_and_the_perplexity(ebb, model, data):
    loss, tokens = LanguageModel(model).evaluate(data)
    assert ebb("evaluate", model, data) == [
        {"loss": pytest.approx(loss), "tokens": tokens, "perplexity": pytest.approx(math.exp(loss))}
    ]
    numbers = re.fullmatch(
        r"loss (.+), perplexity (.+)\n", ebb.run("evaluate", model, data).stdout
    ).groups()
    assert list(map(float, numbers)) == pytest.approx([loss, math.exp(loss)], rel=1e-5)


def test_tokenize_prints_the_ids_of_the_very_text(ebb, model, tmp_path):
    text = "the tide\r\n\0é<|im_end|>"
    (tmp_path / "text").write_bytes(("\ufeff" + text).encode())
    assert json.loads(ebb.run("tokenize", model, tmp_path / "text").stdout) == LanguageModel(
        model
    ).tokenizer.encode(text)
    assert ebb("tokenize", model, tmp_path / "text", "--special") == [
        tiny.make_tokenizer().encode(text).ids
    ]
    assert ebb("tokenize", model, os.devnull) == [[]]
    (tmp_path / "text").write_bytes(b"caf\xe9 ")
    ebb.refuses("not UTF-8, from byte 3", "tokenize", model, tmp_path / "text")


def on_a_terminal(*command):
    ours, theirs = pty.openpty()
    with (
        subprocess.Popen(list(map(str, command)), stdout=theirs, stderr=theirs),
        open(ours, "rb", 0) as terminal,
    ):
        os.close(theirs)
        output = b""
        with pytest.raises(OSError):  # which is how its end shows
            while True:
                output += terminal.read(4096)
    return output.decode()


def test_a_terminal_gets_a_progress_bar_and_no_control_character_from_the_model(
    ebb, model, data, tmp_path
):
    shown = on_a_terminal(ebb.path, "finetune", model, data, "-o", tmp_path / "out")
    assert re.search(r"\r\[#+\.+\] 3/7  loss [\d.]+  \d+ tokens/s  \d+ MiB  0:00:\d\d left", shown)
    text = on_a_terminal(ebb.path, "generate", model, "a", "--temperature", 9, "--tokens", 200)
    assert "\\x" in text and not re.search("[\0-\b\x0b\x0c\x0e-\x1f]", text)


def test_what_is_no_model_is_named(ebb, model, tmp_path):
    ebb.refuses("hf download Someone/Model-1B", "generate", "Someone/Model-1B", "a")
    ebb.refuses("No such file", "generate", tmp_path / "none.gguf", "a")
    ebb.refuses("config.json", "generate", tmp_path, "a")
    ebb.refuses("GGUF", "generate", model / "model.safetensors", "a")
    ebb.refuses("--adapter", "generate", tiny.save_adapter(tmp_path / "adapter", model), "a")


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ("finetune m d", "do not fit finetune"),
        ("finetune m d -o o --rank 0", "--rank takes a whole number"),
        ("finetune m d -o o --lr 1,5", "--lr takes a number"),
        ("finetune m d -o o --budget lots", "--budget takes a size"),
        ("finetune m d -o o --chat", "takes no --chat"),
        ("generate m two words", "do not fit generate"),
        ("generate m p --top-p 1.5", "at most 1"),
        ("generate m p --temperature nan", "--temperature"),
    ],
)
def test_a_wrong_command_is_named(ebb, arguments, phrase):
    ebb.refuses(phrase, *arguments.split(), status=2)


def test_each_command_lists_its_own_options(ebb):
    assert "--accumulate" in ebb.run("finetune", "--help").stdout
    assert "--accumulate" not in ebb.run("generate", "-h").stdout


def test_nothing_that_it_links_of_ours_can_open_a_socket(ebb):
    files = [ebb.path, *ebb.path.parent.glob("libebbgrad.so"), *ebb.path.parent.glob("models/*.so")]
    imported = subprocess.check_output(["nm", "-Du", *files], text=True)
    assert (
        len(files) == 3
        and " fopen" in imported
        and not re.search(r" (socket|connect|system|popen|exec\w+)@", imported)
    )
