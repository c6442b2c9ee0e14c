from unshortcut.pairs import cut_out_warnings


def object_warnings(prepared, plan, made, hardware):
    return cut_out_warnings(prepared, made)
