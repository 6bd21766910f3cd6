"""The look and the plumbing that every HTML report shares. A report is one file that needs no network."""

from augreg.lab.report.page import write_page
from augreg.lab.report.pictures import COLORS, figure_uri, image_uri, new_figure, plot_style
