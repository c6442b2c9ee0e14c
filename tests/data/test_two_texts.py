"""Two columns of text as one input, as for entailment."""

import pandas as pd
import pytest

from unshortcut import UnshortcutError
from unshortcut.data import Roles, read_dataset, read_pairs, schema_from_json, schema_to_json

FRAME = pd.DataFrame(
    {
        "claim": ["it rains", "a ␞ b", None],
        "premise": ["the street is wet", "cats purr", "dogs bark"],
        "label": ["yes", "no", "no"],
    }
)
JOINED = ["the street is wet ␞ it rains", "cats purr ␞ a   b", "dogs bark ␞ "]


@pytest.fixture
def schema():
    fitted = read_dataset(FRAME, Roles(input=["Premise", "claim"]))
    assert list(fitted.inputs.values) == JOINED
    assert list(fitted.other_columns) == ["label"]
    return schema_from_json(schema_to_json(fitted.schema))


def test_later_rows_are_joined_in_the_order_of_the_fit(schema, tmp_path):
    assert schema.input_columns == ("premise", "claim")
    FRAME.to_csv(tmp_path / "new.csv", index=False)
    renamed = FRAME.rename(columns={"premise": "p", "claim": "c"})
    for source, roles in [
        (tmp_path / "new.csv", Roles()),
        (renamed, Roles(input=("p", "c"))),
        (list(zip(FRAME.premise, FRAME.claim, strict=True)), Roles()),
    ]:
        read = read_dataset(source, roles, like=schema, need_labels=False)
        assert list(read.inputs.values) == JOINED
    assert list(read_pairs([FRAME, FRAME], schema).b.values) == JOINED


@pytest.mark.parametrize("source", [FRAME[["premise"]], ["one text", "another text"]])
def test_one_text_is_refused_where_two_were_fitted(schema, source):
    with pytest.raises(UnshortcutError, match="premise, claim"):
        read_dataset(source, like=schema, need_labels=False)


def test_one_name_stays_a_name_and_three_are_refused():
    assert Roles(input=["text"]) == Roles(input="text")
    with pytest.raises(UnshortcutError, match="not 3"):
        Roles(input=["a", "b", "c"])
