"""Units: their many spellings, and conversion to the one that a network stores."""

import re
import unicodedata
from functools import lru_cache

UNKNOWN = "unknown"
MASS = "µg/m³"

# g/mol. NOx is expressed as NO2.
MOLAR_MASS = {
    "NO2": 46.0055, "NOx": 46.0055, "NO": 30.0061, "O3": 47.9982, "SO2": 64.0638, "CO": 28.0101,
    "NH3": 17.0305, "H2S": 34.0809, "benzene": 78.1118, "toluene": 92.1384,
}  # fmt: skip
POLLUTANTS = frozenset({*MOLAR_MASS, "PM1", "PM2.5", "PM10", "TSP", "BC"})
WEATHER = {
    "ws": "m/s", "wd": "degrees", "temp": "°C", "dew_point": "°C", "rh": "%", "pressure": "hPa",
    "rain": "mm",
}  # fmt: skip

# Each pattern matches a spelling in lower case, without spaces or punctuation.
_PER_M3 = r"(per)?(m3|cubicmet(er|re)|nm3)(lc|stp|25c|20c|0c)?"
_SPELLINGS = {
    MASS: rf"(ug|mcg|microg(ram)?s?){_PER_M3}",
    "mg/m³": rf"(mg|milligrams?){_PER_M3}",
    "ng/m³": rf"(ng|nanograms?){_PER_M3}",
    "µg N/m³": rf"ugn{_PER_M3}",
    "µg S/m³": rf"ugs{_PER_M3}",
    "ppb": r"ppbv?|partsperbillion|nmolmol1?",
    "ppm": r"ppmv?|partspermillion|umolmol1?",
    "pphm": r"pphm",
    "m/s": r"ms1?|mps|msec|met(er|re)s(per)?second",
    "km/h": r"kmh1?|kph|kmhr",
    "knots": r"kn|kts?|knots?",
    "mph": r"mph|miles(per)?hour",
    "degrees": r"deg(rees?)?(compass)?|derece|grados",
    "°C": r"(deg(rees?)?|o)?(c|celsius|centigrade)",
    "°F": r"(deg(rees?)?|o)?(f|fahrenheit)",
    "K": r"k|kelvin",
    "%": r"%(rh)?|percent(relativehumidity)?",
    "hPa": r"hpa|mb|mbar|millibars?",
    "kPa": r"kpa",
    "Pa": r"pa",
    "mmHg": r"mmhg|millimetersmercury",
    "inHg": r"inhg",
    "mm": r"mm|millimet(er|re)s?",
    "inches": r"inch(es)?(rainfall)?",
}
# unit: (stored unit, scale, offset)
_LINEAR = {
    "mg/m³": (MASS, 1e3, 0.0), "ng/m³": (MASS, 1e-3, 0.0),
    "km/h": ("m/s", 1 / 3.6, 0.0), "knots": ("m/s", 1852 / 3600, 0.0), "mph": ("m/s", 0.44704, 0.0),
    "°F": ("°C", 5 / 9, -160 / 9), "K": ("°C", 1.0, -273.15),
    "kPa": ("hPa", 10.0, 0.0), "Pa": ("hPa", 0.01, 0.0), "mmHg": ("hPa", 1.333224, 0.0),
    "inHg": ("hPa", 33.86389, 0.0), "inches": ("mm", 25.4, 0.0),
}  # fmt: skip
PPB_PER_UNIT = {"ppb": 1.0, "pphm": 10.0, "ppm": 1e3}
_AS_ELEMENT = {"µg N/m³": (14.0067, {"NO", "NO2", "NOx", "NH3"}), "µg S/m³": (32.065, {"SO2"})}


@lru_cache(maxsize=4096)
def parse_unit(text: str) -> str | None:
    """The standard spelling of a unit such as `ug.m-3`, or None if `text` is not one."""
    text = unicodedata.normalize("NFKC", text).casefold().replace("μ", "u")
    if text.strip("()[] ") in ("°", "o"):
        return "degrees"
    bare = re.sub(r"[^\w%?]|_", "", text)
    return next((unit for unit, form in _SPELLINGS.items() if re.fullmatch(form, bare)), None)


def stored_unit(quantity: str) -> str | None:
    """The unit that a network keeps a quantity in; None where it keeps the file's."""
    return MASS if quantity in POLLUTANTS else WEATHER.get(quantity)


def mass_per_ppb(species: str, celsius: float) -> float:
    """µg/m³ per ppb of an ideal gas at 101.325 kPa: M p / (R T)."""
    return MOLAR_MASS[species] * 101.325 / (8.314462618 * (celsius + 273.15))


def conversion(quantity: str, unit: str, celsius: float) -> tuple[float, float] | None:
    """(scale, offset) from `unit` to the stored unit, or None if it does not measure `quantity`."""
    target = stored_unit(quantity)
    if unit == target:
        return 1.0, 0.0
    if unit in _LINEAR and _LINEAR[unit][0] == target:
        return _LINEAR[unit][1:]
    if unit in PPB_PER_UNIT and quantity in MOLAR_MASS:
        return PPB_PER_UNIT[unit] * mass_per_ppb(quantity, celsius), 0.0
    if unit in _AS_ELEMENT and quantity in _AS_ELEMENT[unit][1]:
        return MOLAR_MASS[quantity] / _AS_ELEMENT[unit][0], 0.0
    return None
