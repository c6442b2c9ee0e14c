"""Every measured figure of the project. `python -m benchmarks` writes this page: do not edit it.

Unless a table says otherwise, scores are percentages on test rows, and two figures with a slash
are the worst group and the mean over groups. A figure with ± is the mean and the standard deviation
of three seeds, which leaves out the chance in the draw of the test rows. No GPU was measured.
Under each table is the command that measured it, as it was named at that commit.

[The two papers](papers.md) says what their tables show. [Running the
benchmarks](../benchmarks/README.md) has the data. [Many of the sets helped to choose the
defaults](methods.md#which-data-chose-the-defaults).
"""

SUITES = ("defaults", "audit", "proof", "own_model", "grit", "fsr", "networks", "speed")
SEEDS = range(3)
