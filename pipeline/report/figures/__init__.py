"""The report's figures. A `load_*` function computes a figure's data, and `plot_*` draws it."""
