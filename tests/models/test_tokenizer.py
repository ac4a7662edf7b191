"""The tokenizer, against the `tokenizers` package on seeded random texts."""

import json
import random

import pytest
import tiny
import tokenizers
from tokenizers import (
    AddedToken,
    Regex,
    decoders,
    normalizers,
    pre_tokenizers as pre,
    processors,
    trainers,
)

from ebbgrad.models import LanguageModel, Tokenizer

PIECES = [
    *tiny.TEXT.split(),
    *[
        " ",
        " ",
        " ",
        "  ",
        "\n",
        "\n\n",
        "\r\n",
        "\t",
        "\0",
        "\xa0",
        "\u2028",
        "\u180e",
        "\x85",
        "\x1c",
        "\u3000",
        "▁",
    ],
    *["'s", "'LL", "'", "\u017f", "1", "2025", "٣", "²", "Ⅷ", "!?", "<", "|>", "_"],
    *[
        "é",
        "e\u0301",
        "ﬁ",
        "Ω",
        "駅は",
        "한국",
        "\u1112\u1161",
        "🚉",
        "👩\u200d🔬",
        "\U00031350",
        "\U00011f50",
        "\U0001fa77",
    ],
    *["<s>", "</s>", "<mask>", "<tag>", "<tag>s", "<0x41>"],
]
WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|%s"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def split_bytes(pattern):
    return pre.Sequence(
        [pre.Split(Regex(pattern), "isolated"), pre.ByteLevel(False, use_regex=False)]
    )


# The normalizer, the pre-tokenizer, and BPE's settings.
FALLBACK = {"byte_fallback": True, "unk_token": "<unk>", "fuse_unk": True}
PIPELINES = {
    "gpt2": (None, pre.ByteLevel(False), {}),
    "smollm": (None, pre.Sequence([pre.Digits(True), pre.ByteLevel(False)]), {}),
    "llama3": (None, split_bytes(WORDS % r"\p{N}{1,3}"), {"ignore_merges": True}),
    "qwen2": (normalizers.NFC(), split_bytes(WORDS % r"\p{N}"), {}),
    "llama2": (
        normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]),
        None,
        FALLBACK,
    ),
    "mistral": (None, pre.Metaspace(prepend_scheme="first", split=False), FALLBACK),
    "prefixed": (normalizers.NFKC(), pre.Sequence([pre.Digits(False), pre.ByteLevel(True)]), {}),
    "cased": (None, split_bytes(r"\p{Lu}?[\p{Ll}\p{M}]+|\P{L}"), {}),
    "split": (normalizers.NFD(), pre.Metaspace(prepend_scheme="always", split=True), FALLBACK),
}


def random_texts(seed, count, length=12, pieces=PIECES):
    draw = random.Random(seed)
    return ["".join(draw.choices(pieces, k=draw.randrange(length))) for _ in range(count)]


def train(name):
    normalizer, pre_tokenizer, settings = PIPELINES[name]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(**settings))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    has_fallback = settings is FALLBACK
    alphabet = [] if has_fallback else pre.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=500,
        special_tokens=["<unk>", "<s>", "</s>"],
        initial_alphabet=alphabet,
        show_progress=False,
    )
    tokenizer.train_from_iterator(random_texts(0, 300, pieces=PIECES[:-12]), trainer)
    saved = json.loads(tokenizer.to_str())
    vocabulary = saved["model"]["vocab"]
    vocabulary |= {f"<0x{byte:02X}>": len(vocabulary) + byte for byte in range(256 * has_fallback)}
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(saved))
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    tokenizer.decoder = None if has_fallback else decoders.ByteLevel()
    return tokenizer


def saved(tokenizer, folder):
    tokenizer.save(str(folder / "tokenizer.json"))
    return Tokenizer(folder / "tokenizer.json")


@pytest.mark.parametrize("name", PIPELINES)
def test_the_ids_are_those_of_tokenizers(name, tmp_path):
    theirs = train(name)
    theirs.add_special_tokens([AddedToken("<mask>", lstrip=True, rstrip=True)])
    theirs.add_tokens([AddedToken("<tag>", normalized=False), "<tag>s"])
    ours = saved(theirs, tmp_path)
    for special in (False, True):
        theirs.encode_special_tokens = not special
        for text in random_texts(1, 1500):
            assert ours.encode(text, special=special) == theirs.encode(text).ids, ascii(text)
    assert ours.encode("the", bare=True) == theirs.encode("the", add_special_tokens=False).ids


@pytest.mark.parametrize("name", ["gpt2", "smollm", "llama3", "qwen2", "llama2", "mistral"])
def test_an_exported_gguf_has_the_same_tokenizer(name, tmp_path):
    theirs = train(name)
    tiny.save_model(tmp_path, vocab_size=800)
    ours = saved(theirs, tmp_path)
    LanguageModel(tmp_path).export(tmp_path / "model.gguf")
    exported = Tokenizer(tmp_path / "model.gguf")
    # GGUF's SentencePiece always puts a space first, as the older of the two forms does.
    for text in random_texts(2, 300, pieces=PIECES[:-6]):
        assert exported.encode("a" + text) == ours.encode("a" + text), ascii(text)


@pytest.mark.parametrize("name", ["gpt2", "llama3", "llama2"])
def test_decoding_gives_the_text_back(name, tmp_path):
    ours = saved(train(name), tmp_path)
    for text in random_texts(3, 300):
        assert ours.decode(ours.encode(text)) == (
            text.replace("▁", " ") if name == "llama2" else text
        )
    assert ours.decode([1, 2], special=True) == "<s></s>" and ours.decode([]) == ""


@pytest.mark.parametrize("name", PIPELINES)
def test_a_long_data_file_has_the_ids_of_its_whole_text(name, tmp_path):
    tiny.save_model(tmp_path, vocab_size=800, num_hidden_layers=1)
    text = "".join(
        random_texts(4, 9000, pieces=[piece for piece in PIECES if piece not in ("\0", "\r\n")])
    )
    ids = saved(train(name), tmp_path).encode(text)
    (tmp_path / "text").write_text(text)
    lm = LanguageModel(tmp_path)
    windows = [ids[first : first + 256] for first in range(0, len(ids) - 1, 256)]
    count = sum(len(window) - 1 for window in windows)
    loss = sum(lm.loss(window).item() * (len(window) - 1) for window in windows) / count
    assert lm.evaluate(tmp_path / "text") == (pytest.approx(loss, rel=1e-6), count)


def test_a_prompt_that_is_written_out_gets_no_second_bos(ebb, tmp_path, write_rows):
    saved(train("gpt2"), tiny.save_model(tmp_path, vocab_size=800))
    lm = LanguageModel(tmp_path)
    results = [
        (
            lm.evaluate(write_rows([{"prompt": prompt, "completion": " tide"}]), special=True),
            lm.generate(prompt, tokens=5, special=True),
            ebb("generate", tmp_path, prompt, "--special", "--tokens", 1)[0]["prompt_ids"],
        )
        for prompt in ("The", "<s>The")
    ]
    assert results[0] == results[1] and results[0][2].count(1) == 1


def test_a_long_word_is_merged_as_tokenizers_does(tmp_path):
    theirs = train("gpt2")
    for text in ("the" * 50_000, " " * 100_000 + "a"):
        assert saved(theirs, tmp_path).encode(text) == theirs.encode(text).ids


def split(pattern, behavior="Isolated"):
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior, "invert": False}


@pytest.mark.parametrize(
    ("part", "changes", "phrase"),
    [
        ("model", {"type": "WordPiece"}, "WordPiece"),
        ("model", {"dropout": 0.1}, "dropout"),
        ("model", {"end_of_word_suffix": "</w>"}, "end_of_word_suffix"),
        ("model", {"merges": [["a", "nothing"]]}, "merge"),
        ("normalizer", {"type": "Lowercase"}, "Lowercase"),
        ("pre_tokenizer", {"type": "Whitespace"}, "Whitespace"),
        ("pre_tokenizer", split("a", "Removed"), "Split"),
        ("pre_tokenizer", split(r"\w+"), "matched wrongly"),
        ("pre_tokenizer", split("^a"), "matched wrongly"),
        ("pre_tokenizer", split("a*"), "matched wrongly"),
        ("post_processor", {"type": "RobertaProcessing"}, "RobertaProcessing"),
    ],
)
def test_a_file_that_could_give_other_ids_is_refused(tmp_path, part, changes, phrase):
    settings = json.loads(tiny.make_tokenizer().to_str())
    tiny.write_json(
        tmp_path / "tokenizer.json", settings | {part: (settings[part] or {}) | changes}
    )
    with pytest.raises((RuntimeError, ValueError), match=phrase):
        Tokenizer(tmp_path)
