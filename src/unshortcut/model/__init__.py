"""An encoder, a head and a card, together: predicting, saving, loading and exporting."""
