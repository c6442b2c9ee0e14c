"""The FSR paper's tables 1 to 3, with heads on frozen features."""

import numpy as np

from benchmarks import SEEDS
from benchmarks.measure import summary
from benchmarks.protocol import when_told
from benchmarks.sets import features
from benchmarks.tables import table

TOLD = dict.fromkeys(("random-subset", "craig", "plain"), "nothing")
TOLD |= dict.fromkeys(("irm", "ib-irm", "groupdro", "coral"), "attribute")
TOLD |= dict.fromkeys(("fsr-paper", "fsr"), "nothing")
# In the order of `TOLD`.
BIRDS = ("74.5 / 37.9", "89.4 / 48.9", "91.5 / 55.9", "84.3 / 63.8", "85.4 / 64.3", "86.8 / 86.1")
BIRDS += ("86.2 / 66.0", "90.4 / 89.4", "")
PACS = (63.7, 65.5, 70.5, 69.4, 70.7, 72.1, 73.4, 74.2, "")
DIGITS = (72.8, 74.3, 78.2, 77.4, 78.9, 78.8, 79.6, 79.8, "")


def by_domain(domains, published):
    yield "Method", *domains, "Mean", "Published"
    for (method, level), theirs in zip(TOLD.items(), published, strict=True):
        found = np.array([
            [when_told(level, rows, seed, method)["accuracy"] for seed in SEEDS]
            for rows in domains.values()
        ])  # fmt: skip
        yield f"`{method}`", *found.mean(axis=1), summary(found.mean(axis=0)), theirs


@table("Waterbirds on frozen features")
def waterbirds(data):
    """Its table 1, on ResNet-18's features. Each method is tuned by [its own
    rule](methods.md#the-protocol-of-compare). `irm`, `ib-irm`, `groupdro` and `coral` are told the
    background, and the others nothing. The published figures are accuracy / worst group.
    """
    rows = features.waterbirds(data, "resnet18")
    yield "Method", "Accuracy", "Worst group", "Published"
    for (method, level), published in zip(TOLD.items(), BIRDS, strict=True):
        found = [list(when_told(level, rows, seed, method).values()) for seed in SEEDS]
        yield f"`{method}`", *map(summary, np.transpose(found)), published


@table("PACS on frozen features")
def pacs(data):
    """Its table 2: accuracy in each domain when it is left out, on ResNet-18's features of 800
    images a domain. Those four methods are told the domain.
    """
    yield from by_domain(features.pacs(data, "resnet18"), PACS)


@table("Digits on frozen features")
def digits(data):
    """Its table 3, likewise, on 1,000 digits a domain at 64 px. The published mean is over five
    domains, with four to train on.
    """
    yield from by_domain(features.digit_domains(data), DIGITS)
