package yearly

// Year is that of the means.
const Year = 2025

// means holds each zone's, in g/kWh over the life cycle.
var means = map[string]float64{
	"AE": 348, "AF": 120, "AG": 665, "AL": 69, "AM": 194, "AO": 213, "AR": 313, "AT": 163, "AU-NSW": 525, "AU-NT": 503,
	"AU-QLD": 577, "AU-SA": 170, "AU-TAS": 69, "AU-VIC": 474, "AU-WA": 395, "AW": 545, "AX": 17, "AZ": 420, "BA": 462, "BB": 636,
	"BD": 630, "BE": 180, "BF": 545, "BG": 365, "BH": 488, "BI": 241, "BJ": 502, "BN": 562, "BO": 327, "BR-CS": 106,
	"BR-N": 154, "BR-NE": 47, "BR-S": 89, "BS": 692, "BT": 60, "BW": 814, "BY": 285, "BZ": 161, "CA-AB": 385, "CA-BC": 71,
	"CA-MB": 74, "CA-NB": 161, "CA-NL": 26, "CA-NS": 374, "CA-ON": 111, "CA-PE": 28, "CA-QC": 41, "CA-SK": 485, "CD": 82, "CF": 24,
	"CG": 379, "CH": 50, "CI": 401, "CL-SEN": 259, "CM": 181, "CN": 485, "CO": 102, "CR": 36, "CU": 609, "CV": 486,
	"CW": 517, "CY": 838, "CZ": 439, "DE": 342, "DJ": 434, "DK": 123, "DK-DK1": 112, "DK-DK2": 144, "DM": 613, "DO": 527,
	"DZ": 487, "EC": 209, "EE": 243, "EG": 442, "ER": 607, "ES": 136, "ET": 84, "FI": 68, "FJ": 291, "FK": 700,
	"FM": 590, "FO": 549, "FR": 31, "GA": 325, "GB": 176, "GB-NIR": 280, "GE": 168, "GF": 442, "GH": 339, "GI": 506,
	"GL": 103, "GM": 700, "GN": 188, "GP": 487, "GQ": 365, "GR": 296, "GS": 28, "GT": 359, "GU": 639, "GW": 700,
	"GY": 653, "HK": 590, "HN": 316, "HR": 221, "HT": 515, "HU": 219, "ID": 667, "IE": 301, "IL": 475, "IN-EA": 740,
	"IN-NE": 401, "IN-NO": 508, "IN-SO": 489, "IN-WE": 653, "IQ": 563, "IR": 489, "IS": 28, "IT": 286, "IT-NO": 275, "JM": 489,
	"JO": 424, "JP-CB": 481, "JP-CG": 487, "JP-HKD": 457, "JP-HR": 459, "JP-KN": 370, "JP-KY": 307, "JP-ON": 590, "JP-SK": 493, "JP-TH": 480,
	"JP-TK": 535, "KE": 206, "KG": 152, "KH": 476, "KM": 700, "KP": 335, "KR": 423, "KW": 517, "KY": 681, "KZ": 592,
	"LA": 248, "LB": 362, "LC": 683, "LK": 367, "LR": 470, "LS": 24, "LT": 135, "LU": 212, "LV": 155, "LY": 530,
	"MA": 516, "MD": 324, "ME": 356, "MG": 431, "MK": 452, "ML": 410, "MM": 335, "MN": 744, "MO": 393, "MQ": 577,
	"MR": 522, "MT": 404, "MU": 621, "MV": 648, "MW": 60, "MX": 385, "MY": 611, "MY-WM": 651, "MZ": 149, "NA": 93,
	"NC": 539, "NE": 650, "NG": 362, "NI": 221, "NL": 253, "NO": 30, "NO-NO1": 24, "NO-NO2": 29, "NO-NO3": 28, "NO-NO4": 49,
	"NO-NO5": 25, "NP": 86, "NZ": 90, "OM": 481, "PA": 148, "PE": 173, "PF": 365, "PG": 512, "PH": 613, "PK": 268,
	"PL": 565, "PM": 700, "PR": 499, "PS": 448, "PT": 117, "PW": 489, "PY": 25, "QA": 490, "RE": 208, "RO": 300,
	"RS": 528, "RU-1": 353, "RU-2": 411, "RU-AS": 426, "RW": 351, "SA": 552, "SB": 626, "SC": 593, "SD": 194, "SE": 21,
	"SE-SE1": 15, "SE-SE2": 15, "SE-SE3": 20, "SE-SE4": 37, "SG": 483, "SI": 194, "SK": 232, "SL": 53, "SN": 573, "SO": 557,
	"SR": 269, "SS": 611, "ST": 623, "SV": 239, "SY": 554, "SZ": 146, "TD": 638, "TG": 384, "TH": 485, "TJ": 72,
	"TL": 665, "TM": 490, "TN": 483, "TO": 600, "TR": 440, "TT": 490, "TW": 519, "TZ": 388, "UG": 108, "US-AK": 469,
	"US-CAL-BANC": 275, "US-CAL-CISO": 208, "US-CAL-LDWP": 355, "US-CAR-CPLE": 341, "US-CAR-DUK": 320, "US-CAR-SC": 654, "US-CAR-SCEG": 466, "US-CENT-SWPP": 477, "US-FLA-FPC": 541, "US-FLA-FPL": 356,
	"US-FLA-TEC": 504, "US-HI": 784, "US-MIDA-PJM": 418, "US-MIDW-AECI": 678, "US-MIDW-LGEE": 848, "US-MIDW-MISO": 501, "US-NE-ISNE": 309, "US-NW-BPAT": 129, "US-NW-IPCO": 316, "US-NW-NEVP": 435,
	"US-NW-PACE": 618, "US-NW-PACW": 204, "US-NW-PGE": 274, "US-NW-PSCO": 438, "US-NW-PSEI": 166, "US-NW-WACM": 687, "US-NY-NYIS": 314, "US-SE-SOCO": 470, "US-SW-AZPS": 393, "US-SW-PNM": 293,
	"US-SW-SRP": 304, "US-SW-TEPC": 485, "US-TEN-TVA": 404, "US-TEX-ERCO": 363, "UY": 71, "UZ": 487, "VC": 609, "VE": 144, "VI": 680, "VN": 426,
	"VU": 521, "WS": 455, "XK": 605, "YE": 567, "YT": 567, "ZA": 700, "ZM": 166, "ZW": 419,
}
