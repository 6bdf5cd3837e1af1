"""Missing-value markers and units of measurement, in lower case and Unicode NFKC form."""

# Includes pandas' default markers, so a DataFrame or a served CSV is parsed like the file.
MISSING_STRINGS = frozenset(
    ["", "?", "na", "n/a", "#n/a", "#n/a n/a", "#na", "<na>", "nan", "-nan", "null", "none", "nat"]
)
# These are valid categories, and mean a missing value only in a numeric column.
MISSING_NUMBER_STRINGS = MISSING_STRINGS | {
    *("-", "--", "—", ".", "/", "n.a.", "missing", "unknown", "无", "空", "未知", "缺失"),
    *("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
}


UNITS = frozenset(
    [
        *("mg", "g", "kg", "t", "lb", "lbs", "oz", "克", "千克", "公斤", "斤", "吨"),
        *("nm", "μm", "mm", "cm", "m", "km", "in", "ft", "mi", "毫米", "厘米", "米", "公里"),
        *("mm2", "cm2", "m2", "km2", "sqft", "平米", "平方米", "ml", "l", "m3", "毫升", "升"),
        *("ms", "s", "sec", "min", "h", "hr", "day", "days", "month", "months", "year", "years"),
        *("秒", "分钟", "小时", "天", "个月", "年", "岁"),
        *("kb", "mb", "gb", "tb", "hz", "khz", "mhz", "ghz", "v", "kw", "kwh", "pa", "kpa", "mmhg"),
        *("%", "°c", "°f", "usd", "eur", "元", "万元", "美元", "mg/l", "mg/dl", "mmol/l", "km/h"),
    ]
)
