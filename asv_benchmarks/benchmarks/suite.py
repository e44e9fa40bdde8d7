"""The table as an asv suite: time, peak memory and error of each case, and each figure."""

from . import cases, rows

_ROWS = {f"{m}.{row.name}": row for m in cases.METHODS for row in cases.load(m).ROWS}
_CASES = [name for name, row in _ROWS.items() if isinstance(row, rows.Case)]


class _Prepared:
    param_names = ("case",)

    def setup(self, name):
        self.case = _ROWS[name]
        self.data = self.case.data()
        self.returned = self.case.call(self.data)  # compiles


class Cost(_Prepared):
    params = (_CASES,)

    def setup(self, name):
        super().setup(name)
        del self.returned

    def time_call(self, name):
        self.case.call(self.data)

    def peakmem_call(self, name):
        self.case.call(self.data)


class Accuracy(_Prepared):
    params = ([name for name in _CASES if _ROWS[name].error],)
    unit = "error"

    def track_error(self, name):
        return float(self.case.error(self.returned, self.data))


class Figures:
    param_names = ("figure",)
    params = ([f"{name} ({row.unit})" for name, row in _ROWS.items() if name not in _CASES],)

    def track_figure(self, label):
        return float(_ROWS[label.partition(" (")[0]].measure())
