"""unshortcut predict"""

from typing import Annotated

from unshortcut.cli import common
from unshortcut.cli.common import option


def predict(
    model: common.ModelFile,
    data: common.Data,
    output: Annotated[
        str | None,
        option(
            "--output",
            "FILE",
            "A .csv, .tsv, .xlsx, .parquet or .jsonl (default: CSV on stdout).",
            "-o",
        ),
    ] = None,
    input: common.Input = None,
    no_header: common.NoHeader = False,
    skip_bad: common.SkipBad = False,
    encoder: common.MovedEncoder = None,
    device: common.Device = "auto",
    ray: common.Ray = None,
    seed: common.IdleSeed = 0,
    as_json: common.Json = False,
) -> None:
    """Answer for new rows."""
    keywords = common.keywords(locals(), "seed")
    with common.reporting(stdout_is_data=as_json or output is None):
        from unshortcut.data import write_table
        from unshortcut.workflows import predict as workflow

        answers = workflow.predict(**keywords)
        if as_json:
            common.print_result(answers.to_dict("records"), as_json)
        elif output is None:
            print(write_table(answers, None), end="")
        else:
            print(f"Wrote {len(answers):,} predictions to {output}.")
