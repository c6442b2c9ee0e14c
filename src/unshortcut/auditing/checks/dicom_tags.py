"""Whether a medical image's scanner or protocol, as its tags name them, goes with the label."""

from dataclasses import dataclass, replace

import pandas as pd

from unshortcut.auditing.candidates import Candidate, Evidence, alike, pictures, screen
from unshortcut.auditing.check import ALL_TASKS, Check, Context
from unshortcut.auditing.checks.files import FileProperties, FileProperty
from unshortcut.auditing.finding import Lead
from unshortcut.auditing.survey import Survey
from unshortcut.core.recipe import Recipe
from unshortcut.data.dicom import holds_dicom
from unshortcut.data.images import ImageInputs
from unshortcut.hints.attributes.files import tag_values
from unshortcut.utils.errors import listing

_MOST_IMAGES = 8000
# None is about the patient, and none is text that staff type for each study.
_TAGS = (
    *("Manufacturer", "ManufacturerModelName", "InstitutionName", "StationName", "Modality"),
    *("SoftwareVersions", "DetectorType", "ViewPosition", "PatientPosition", "BodyPartExamined"),
    *("KVP", "Exposure", "DistanceSourceToDetector", "PixelSpacing", "ImagerPixelSpacing"),
    *("SliceThickness", "ConvolutionKernel", "MagneticFieldStrength", "ScanningSequence"),
    *("RepetitionTime", "EchoTime", "WindowCenter", "WindowWidth", "BitsStored"),
    *("PhotometricInterpretation", "LossyImageCompression", "TransferSyntaxUID"),
)


@dataclass(frozen=True)
class DicomTags(FileProperties):
    title = "The DICOM tags"


class DicomCheck(Check[DicomTags]):
    key, empty, tasks = "dicom_tags", (), ALL_TASKS

    def applies(self, context: Context) -> bool:
        return isinstance(context.inputs, ImageInputs) and any(
            map(holds_dicom, context.rows.inputs.values)
        )

    def run(self, context: Context) -> DicomTags:
        rows = context.sample(_MOST_IMAGES)
        tags = tag_values(context.rows.inputs.take(rows), list(_TAGS))
        surveyed_tests = Survey(context, _MOST_IMAGES).surveyed_tests(
            lambda rows: tag_values(rows.inputs, list(_TAGS))
        )
        candidates = [
            Candidate(
                *("dicom", tag, values, [Recipe.of(attribute=f"dicom:{tag}")], "shortcut"),
                surveyed_tests=surveyed_tests.get(tag, ()),
            )
            for tag, values in tags.items()
            if len(pd.unique(values)) > 1
        ]
        found = screen(context, candidates, rows)
        context.need_more_rows(f"the tag {e.candidate.what}" for e in found if e.undecided)
        context.tested.append(f"{len(_TAGS)} DICOM tags of the scanner and the protocol")
        # What the user named is the attribute check's to report.
        named = {name.lower() for name in context.rows.attributes}
        raised = [
            evidence
            for evidence in found
            if evidence.is_lead or evidence.is_telling
            if f"dicom:{evidence.candidate.what}".lower() not in named
        ]
        return DicomTags(
            [FileProperty(e.candidate.what, e.outcome, e.separation, e.sentences()) for e in found],
            leads=[_lead(context, same) for same in alike(raised)],
        )


def _lead(context: Context, same: list[Evidence]) -> Lead:
    first, tags = same[0], [evidence.candidate.what for evidence in same]
    lead = replace(
        first.lead(),
        what=f"what goes with the DICOM {'tags' if tags[1:] else 'tag'} {listing(tags, 3)}",
        evidence=first.sentences(tags[0]),
        pictures=pictures(context, first),
    )
    caveat = "If how an image was taken should not decide the answer, that is a shortcut."
    return lead if first.is_lead else replace(lead, level="suspect", caveat=caveat)
