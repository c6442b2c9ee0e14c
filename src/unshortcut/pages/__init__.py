"""What the audit page and the evaluation page share: styles, macros, and how a row is shown."""
