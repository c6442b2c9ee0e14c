"""The order of `--help` and of the reference: a command's usual flags, and the others by topic."""

from collections.abc import Collection, Iterable

MOST_USED, OWN = "Most used", "More for this command"
TOPICS = {
    "Columns": "label attribute input drop keep categorical task exact_labels",
    "Test rows": "split unit time random_split holdout cross_validate train_on_val",
    "Pairs": "pairs pair_id ignore swap mask like n_pairs contact_sheet",
    "Method": "method head no_attribute max_rows rank alpha pair_penalty kernel n_models",
    "Threshold": "positive threshold",
    "Fine-tuning": "finetune train_blocks blend epochs batch_size learning_rate",
    "Your own model": "architecture classes label_map columns input_size crop normalize",
    "Features": "encoder image_size scale preprocess range",
    "Reading files": "root no_header separator encoding skip_bad",
    "Running": "device ray seed json help",
}


def by_topic(keywords: Iterable[str], most_used: Collection[str] = ()) -> dict[str, list[str]]:
    """Flags that no topic lists belong to one command, and follow its usual ones."""
    left = dict.fromkeys(keywords)
    listed = {title: names.split() for title, names in TOPICS.items()}
    own = [name for name in left if not any(name in names for names in listed.values())]
    sections: dict[str, list[str]] = {}
    for title, names in {MOST_USED: most_used, OWN: own, **listed}.items():
        for name in filter(left.__contains__, names):
            sections.setdefault(title, []).append(name)
            del left[name]
    return sections
