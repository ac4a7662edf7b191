import collections

import numpy as np
import pytest
import tiny

import ebbgrad
from ebbgrad.models import LanguageModel


def new_ids(lm, prompt, **options):
    return [piece.id for piece in lm.stream(prompt, **options)]


def test_greedy_tokens_are_the_likeliest_across_chunks_of_prompt_and_a_growing_cache(tmp_path):
    model = tiny.save_model(
        tmp_path, "mistral", max_position_embeddings=900, eos_token_id=None, vocab_size=4000
    )
    lm, prompt = LanguageModel(model), tiny.IDS * 12
    ids = new_ids(lm, prompt, tokens=1000)
    assert len(prompt + ids) == 900
    logits = lm(ebbgrad.tensor([prompt + ids]))[0, len(prompt) - 1 : -1].numpy()
    assert logits[range(len(ids)), ids] == pytest.approx(logits.max(1), abs=1e-3)
    with ebbgrad.memory.budget(ebbgrad.memory.stats()["live_bytes"] + 800_000):
        assert new_ids(lm, prompt, tokens=1000) == ids


def test_any_token_that_ends_a_text_stops_it(model, tmp_path):
    ids = new_ids(LanguageModel(model), "The", tokens=30)
    last = ids[-1]
    tiny.write_json(
        tiny.save_model(tmp_path) / "generation_config.json", {"eos_token_id": [0, last]}
    )
    assert new_ids(LanguageModel(tmp_path), "The", tokens=30) == ids[: ids.index(last) + 1]


def test_the_pieces_are_whole_characters_and_add_up_to_the_text(model):
    lm = LanguageModel(model)
    for seed in range(20):
        pieces = list(lm.stream("é", tokens=40, temperature=5, seed=seed))
        assert "".join(text for _, text in pieces) == tiny.make_tokenizer().decode(
            [id for id, _ in pieces]
        )


@pytest.mark.parametrize(("temperature", "top_p"), [(0.5, 1.0), (1.0, 0.3)])
def test_draws_follow_the_tempered_nucleus(model, temperature, top_p):
    lm, count = LanguageModel(model), 1500
    shares = (lm(ebbgrad.tensor([tiny.IDS[:3]]))[0, -1] / temperature).softmax(0).numpy()
    shares = shares * np.array([shares[shares > own].sum() < top_p for own in shares])
    drawn = collections.Counter(
        new_ids(lm, tiny.IDS[:3], tokens=1, temperature=temperature, top_p=top_p, seed=seed)[0]
        for seed in range(count)
    )
    assert all(shares[id] > 0 for id in drawn)
    assert [drawn[id] / count for id in range(272)] == pytest.approx(
        shares / shares.sum(), abs=0.04
    )


def test_a_seed_repeats_and_leaves_other_random_numbers_alone(model):
    lm = LanguageModel(model)
    ebbgrad.manual_seed(3)
    expected = ebbgrad.rand(1).item()
    ebbgrad.manual_seed(3)
    first, again, other = (
        new_ids(lm, "a", tokens=9, temperature=1, seed=seed) for seed in (1, 1, 2)
    )
    assert first == again != other and ebbgrad.rand(1).item() == expected
    assert new_ids(lm, "a", tokens=9, temperature=1e-300) == new_ids(lm, "a", tokens=9)


def test_a_generation_outlasts_its_model(model):
    pieces = LanguageModel(model).stream([{"role": "user", "content": "Hi"}], tokens=3)
    assert len(list(pieces)) == 3


@pytest.mark.parametrize(
    ("prompt", "options", "phrase"),
    [
        ("", {}, "0 tokens"),
        ([5] * 256, {}, "room for 1 to 255"),
        ([0.5], {}, "integers"),
        ("a", {"tokens": 0}, "above 0"),
        ("a", {"temperature": -1}, "negative"),
        ("a", {"top_p": 2}, "top_p"),
    ],
)
def test_what_cannot_be_continued_is_named(model, prompt, options, phrase):
    with pytest.raises(ValueError, match=phrase):
        LanguageModel(model).generate(prompt, **options)
