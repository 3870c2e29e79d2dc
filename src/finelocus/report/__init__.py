"""Results as self-contained web pages."""

from finelocus.report.joint import render_joint
from finelocus.report.locus import notebook_view, render_fit
from finelocus.report.scan import render_scan

__all__ = ["notebook_view", "render_fit", "render_joint", "render_scan"]
