"""An estimator's report and notebook display."""


class Reporting:
    pass
