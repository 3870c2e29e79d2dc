"""Results as self-contained web pages."""

from finelocus.report.locus import notebook_view, render_fit

__all__ = ["notebook_view", "render_fit"]
