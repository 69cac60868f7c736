"""`beliefsim explore`: a page on which a person moves sliders and watches the population."""
