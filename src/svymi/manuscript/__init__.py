"""The tables, figures and text of a paper, each from several estimates."""
