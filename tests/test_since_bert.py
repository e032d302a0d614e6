"""The page on BERT's descendants quotes the code as it is."""

import re

from tests.support import ROOT


def unindented(code):
    return "".join(f"\n{line.strip()}" for line in code.splitlines()) + "\n"


def test_each_quotation_is_in_the_file_that_was_linked_last():
    page = (ROOT / "docs" / "since-bert.md").read_text(encoding="utf-8")
    quotations = list(re.finditer(r"```python\n(.*?)```", page, re.DOTALL))
    assert quotations
    for quotation in quotations:
        *_, file = re.findall(r"\]\(\.\./(minibert/.*?\.py)\)", page[: quotation.start()])
        source = unindented((ROOT / file).read_text(encoding="utf-8"))
        for run_of_lines in quotation[1].split("\n...\n"):
            assert unindented(run_of_lines) in source
