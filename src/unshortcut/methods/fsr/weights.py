from unshortcut.methods.contradiction import contradiction_weights, strongest_feature_margins  # noqa OLD
