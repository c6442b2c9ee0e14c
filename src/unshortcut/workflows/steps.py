# ruff: noqa
from unshortcut.fitting.prepare import check_two_classes, hide_attributes, prepare, protect_inputs, read_training_data
