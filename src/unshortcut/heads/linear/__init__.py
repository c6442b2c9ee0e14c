"""The logistic and ridge solvers that every linear method shares."""
