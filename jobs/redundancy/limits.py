"""Which monitors are near or over an EU limit, and so must stay."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from airweft.jobs.network.averaging import daily_means, hourly_means
from airweft.jobs.network.dataset import HOUR, time_step
from airweft.jobs.network.limits import eu_limits
from airweft.jobs.network.units import MASS, conversion, parse_unit

# Exceedances that Directive 2008/50/EC allows in a year.
_ALLOWED = {
    ("PM10", "day"): 35,
    ("SO2", "day"): 3,
    ("SO2", "hour"): 24,
    ("NO2", "hour"): 18,
    ("O3", "8 hours"): 25,
    ("CO", "8 hours"): 0,
}
_SHORT = {"hour": 1, "8 hours": 8}
_YEAR, _LEAST_DAYS = 365, 30


@dataclass(frozen=True)
class Law:
    """A pollutant's limits by period, in the network's units. `checked` is False if none can be."""

    pollutant: str
    values: dict[str, float]
    checked: bool
    note: str

    @classmethod
    def of(cls, network: xr.Dataset, pollutant: str) -> "Law":
        limits = {
            limit.period: limit.value
            for period in (*_SHORT, "day", "year")
            for limit in eu_limits(pollutant, MASS, period)
            if not limit.from_2030
        }
        if not limits:
            return cls(pollutant, {}, True, f"No EU limit applies to {pollutant}.")
        units, notes = str(network[pollutant].attrs.get("units", "unknown")), []
        if units in ("", "unknown") and pollutant != "CO":  # CO comes in mg/m³ as often
            units = MASS
            notes.append(f"{pollutant} has no unit, and its limits are applied as if in {MASS}.")
        if time_step(network) > HOUR and limits.keys() & _SHORT:
            limits = {period: value for period, value in limits.items() if period not in _SHORT}
            notes.append(f"{pollutant}'s limit on hours cannot be checked on these means.")
        factor = conversion(pollutant, parse_unit(units) or units, 20)
        if not factor or not limits:
            note = (
                f"{pollutant}'s limits cannot be checked at this step and unit, so all of it stays."
            )
            return cls(pollutant, {}, False, note)
        values = {period: value / factor[0] for period, value in limits.items()}
        return cls(pollutant, values, True, " ".join(notes))

    def short_exceedances(self, network: xr.Dataset, near: float) -> np.ndarray | None:
        """(stations, days): hours over the lowered hourly limit, or 1 if an 8-hour mean is."""
        for period in self.values.keys() & _SHORT:
            hourly, hours = hourly_means(network), _SHORT[period]
            means = (
                hourly[self.pollutant].rolling(time=hours, min_periods=-(-3 * hours // 4)).mean()
            )
            over = xr.Dataset(
                {"over": 1.0 * (means > near * self.values[period])}, attrs=hourly.attrs
            )
            days = daily_means(over, capture=0)
            counts = (days["over"] * days["over_hours"]).fillna(0).round().to_numpy().T
            return counts if hours == 1 else np.minimum(counts, 1)
        return None

    def approached(self, days: np.ndarray, short: np.ndarray, near: float) -> np.ndarray:
        """Whether any year, counted back from the end, breaks a limit lowered to `near` of itself.

        Exceedances are scaled up for missing days, so that poor capture hides none.
        """
        found = np.zeros(len(days), bool)
        for end in range(days.shape[1], 0, -_YEAR):
            # The earliest year overlaps the next, rather than be judged on one season.
            year = slice(max(end - _YEAR, 0), max(end, _YEAR))
            valid = np.maximum(np.isfinite(days[:, year]).sum(axis=1), _LEAST_DAYS)
            for period, value in self.values.items():
                if period == "year":
                    found |= np.nansum(days[:, year], axis=1) / valid > near * value
                else:
                    over = days[:, year] > near * value if period == "day" else short[:, year]
                    found |= over.sum(axis=1) * _YEAR / valid > _ALLOWED[self.pollutant, period]
        return found
