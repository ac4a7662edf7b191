"""docs/reference/ is current and complete, and shows comments as they were written."""

import re
import shutil

import c_reference
import markdown_text
import pytest
import record
import reference

PAGES = reference.present_pages()


def test_the_reference_is_current():
    assert reference.stale_paths(PAGES) == [], "run ./dev record"


def test_a_changed_a_missing_and_a_left_over_page_are_mended(tmp_path, monkeypatch):
    folder = shutil.copytree(reference.FOLDER, tmp_path / "reference")
    monkeypatch.setattr(reference, "FOLDER", folder)
    reference.main()
    (folder / "c/data.md").write_text("edited")
    (folder / "c/dict.md").unlink()
    (folder / "c/gone.md").write_text("")
    assert reference.stale_paths(PAGES) == ["c/data.md", "c/dict.md", "c/gone.md"]
    reference.main()
    assert reference.stale_paths(PAGES) == []


def test_each_public_name_is_described():
    assert list(reference.undocumented()) == []


def test_each_recorded_c_function_has_a_heading():
    headings = "".join(re.findall(r"^### .*", "".join(PAGES.values()), re.MULTILINE))
    functions = record.parse(record.RECORD.read_text())["c functions"]
    assert [name for name in functions if f"`{name}`" not in headings] == []


def test_each_link_among_the_python_pages_leads_to_a_heading():
    links = {
        link
        for path, text in PAGES.items()
        if path.startswith("python/")
        for link in re.findall(r"\]\((ebbgrad[\w.]*)#(\w+)(?:-(\d))?\)", text)
    }
    assert len(links) > 100
    for page, name, number in links:
        assert PAGES[f"python/{page}"].lower().count(f"### `{name}`\n") > int(number or 0)


HEADER = """/* Boxes.
 *
 * More on them. */
#ifndef BOX_H
#define BOX_H

#include "base.h"

#ifdef __cplusplus
#define EBB_SIDE 1
#else
#define EBB_SIDE 2
#endif

typedef struct ebb_box {
    int first;

    /* A field. */
    int second;
} ebb_box;

/* Opens one,
 * or closes it. */
EBB_API ebb_box *ebb_open(void);
EBB_API void ebb_close(ebb_box *box);

EBB_API void ebb_bare(void);

#endif
"""


def test_a_header_is_cut_into_entries():
    opening, entries = c_reference.parse(HEADER)
    assert opening == "Boxes.\n\nMore on them."
    assert entries[0].code == "#define EBB_SIDE 2"
    assert [(entry.names(), entry.comment) for entry in entries[1:]] == [
        (["ebb_box"], ""),
        (["ebb_open", "ebb_close"], "Opens one,\nor closes it."),
        (["ebb_bare"], ""),
    ]


@pytest.mark.parametrize(
    ("prose", "markdown"),
    [
        ("x * y, as ebb_mul_ does", "x * y, as ebb_mul_ does"),
        ("|x| and <|end|>", r"\|x\| and \<\|end\|>"),
        ("*args and `*rest`", r"\*args and `*rest`"),
        ("-x, or a[i](j)", r"\-x, or a[i]\(j)"),
        ("One\nline:\n\n    f(*x)\n\nMore.", "One line:\n\n```\nf(*x)\n```\n\nMore."),
    ],
)
def test_prose_stays_text(prose, markdown):
    assert markdown_text.from_prose(prose) == markdown
