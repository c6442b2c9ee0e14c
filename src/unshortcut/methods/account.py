from unshortcut.methods.notes import check_labels  # noqa  OLD
