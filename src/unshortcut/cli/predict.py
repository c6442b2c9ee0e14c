"""unshortcut predict"""

import sys
from typing import Annotated, Any

from unshortcut._errors import printable
from unshortcut.cli import terminal
from unshortcut.cli.flags import (
    Data,
    IdleSeed,
    Json,
    ModelFile,
    MovedEncoder,
    flags_of,
    keywords,
    option,
)
from unshortcut.specs import (
    LABEL_FLAGS,
    Hardware,
    Roles,
)


@flags_of(Roles, Hardware, without=LABEL_FLAGS)
def predict(
    model: ModelFile,
    data: Data,
    output: Annotated[
        str | None,
        option(
            "--output",
            "FILE",
            "A .csv, .tsv, .xlsx, .parquet or .jsonl (default: CSV on stdout).",
            "-o",
        ),
    ] = None,
    check: Annotated[
        bool,
        option(
            "--check",
            None,
            "Flag rows far from the training data; for regression, add 95% intervals.",
        ),
    ] = False,
    encoder: MovedEncoder = None,
    seed: IdleSeed = 0,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Answer for new rows."""
    arguments = dict(locals())
    with terminal.reporting(stdout_is_data=as_json or output is None):
        from unshortcut.data import write_table
        from unshortcut.workflows import predict as workflow

        answers = workflow.predict(**keywords(arguments, "seed"))
        if as_json:
            terminal.show_json(answers.to_dict("records"))
        elif output is None:
            text = write_table(answers, None) or ""
            terminal.write(printable(text.replace("\r\n", "\n")) if sys.stdout.isatty() else text)
        else:
            terminal.show(f"Wrote {len(answers):,} predictions to {output}.")
