"""A study's plots, report and notebook display."""


class Figures:
    pass
