"""Two columns of text as one input, as for entailment."""

import pandas as pd
import pytest

from tests.data.samples import SEEN, assert_same_answers, fit, inputs, read
from unshortcut import UnshortcutError

FRAME = pd.DataFrame(
    {
        "claim": ["it rains", "a ␞ b", None],
        "premise": ["the street is wet", "cats purr", "dogs bark"],
        "label": ["yes", "no", "no"],
    }
)
BOTH = {"input": ["Premise", "claim"], **SEEN}


@pytest.fixture
def model():
    return fit(FRAME, **BOTH)


def test_later_rows_are_read_in_the_order_of_the_fit(model, tmp_path):
    FRAME.to_csv(tmp_path / "new.csv", index=False)
    renamed = FRAME.rename(columns={"premise": "p", "claim": "c"})
    assert_same_answers(model, tmp_path / "new.csv", FRAME)
    assert_same_answers(model, renamed, FRAME, input=("p", "c"))
    assert_same_answers(model, list(zip(FRAME.premise, FRAME.claim, strict=True)), FRAME)
    edited = FRAME.assign(claim="it snows")
    assert fit(FRAME, pairs=[FRAME, edited], **BOTH).card["diagnostics"]["n_pairs"] == 3


@pytest.mark.parametrize("source", [FRAME[["premise"]], ["one text", "another text"]])
def test_one_text_is_refused_where_two_were_fitted(model, source):
    with pytest.raises(UnshortcutError, match="premise, claim"):
        model.predict(source)


def test_the_encoder_gets_each_text_apart_and_three_are_refused():
    found = read(FRAME, input=["Premise", "claim"], encoder=lambda b: [[len(x)] for x in b])["X"]
    assert [row[:2] for row in found] == [[17, 8], [9, 5], [9, 0]]
    assert inputs(FRAME, input=["premise"], **SEEN) == list(FRAME.premise)
    with pytest.raises(UnshortcutError, match="not 3"):
        read(FRAME, input=["a", "b", "c"])
