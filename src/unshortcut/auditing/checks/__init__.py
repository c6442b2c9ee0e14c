"""The checks of an audit. A new one is a file here, and a line in `CHECKS`."""

from unshortcut.auditing.check import Check
from unshortcut.auditing.checks.attributes import AttributeCheck
from unshortcut.auditing.checks.bias import BiasCheck
from unshortcut.auditing.checks.columns import ColumnCheck
from unshortcut.auditing.checks.data_faults import DataFaultCheck
from unshortcut.auditing.checks.dicom_tags import DicomCheck
from unshortcut.auditing.checks.drift import DriftCheck
from unshortcut.auditing.checks.edit_tests import EditCheck
from unshortcut.auditing.checks.files import FileCheck
from unshortcut.auditing.checks.heat_maps import HeatMapCheck
from unshortcut.auditing.checks.marks import MarkCheck
from unshortcut.auditing.checks.mistakes import MistakeCheck
from unshortcut.auditing.checks.model import ModelCheck
from unshortcut.auditing.checks.strongest import StrongestFeatureCheck
from unshortcut.auditing.checks.terms import TermCheck
from unshortcut.auditing.checks.word_weights import WordWeightCheck
from unshortcut.auditing.checks.words import WordCheck

# In the order of the page and the summary.
CHECKS: list[type[Check]] = [
    ModelCheck,
    DriftCheck,
    DicomCheck,
    FileCheck,
    MarkCheck,
    TermCheck,
    HeatMapCheck,
    WordWeightCheck,
    WordCheck,
    StrongestFeatureCheck,
    ColumnCheck,
    EditCheck,
    AttributeCheck,
    BiasCheck,
    MistakeCheck,
    DataFaultCheck,
]
