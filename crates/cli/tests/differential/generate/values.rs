//! The types, and the values of each. A *pool* is a list of values with `;` between them.

use fastrand::Rng;

use self::Kind::*;

/// Types that can stand in for one another.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Bool,
    Int,
    Num,
    Float,
    Text,
    Char,
    Bytes,
    Uuid,
    Date,
    Stamp,
    Zoned,
    Span,
}

/// Each with its name in templates.
const KINDS: [(Kind, &str); 12] = [
    (Bool, "bool"),
    (Int, "int"),
    (Num, "num"),
    (Float, "float"),
    (Text, "text"),
    (Char, "char"),
    (Bytes, "bytes"),
    (Uuid, "uuid"),
    (Date, "date"),
    (Stamp, "stamp"),
    (Zoned, "zoned"),
    (Span, "span"),
];

/// What is known of an expression's values.
#[derive(Clone, Copy, PartialEq)]
pub struct Sort {
    pub kind: Kind,
    /// Whether they can be infinite, or near enough to a limit for arithmetic to fail.
    pub wild: bool,
}

impl Kind {
    pub fn tame(self) -> Sort {
        Sort { kind: self, wild: false }
    }

    pub fn any(self) -> Sort {
        Sort { kind: self, wild: matches!(self, Int | Num | Float | Date | Stamp | Zoned | Span) }
    }

    /// The kinds that it can be compared with.
    pub fn family(self) -> &'static [Self] {
        match self {
            Int | Num | Float => &[Int, Num, Float],
            Text | Char => &[Text, Char],
            Date | Stamp | Zoned => &[Date, Stamp, Zoned],
            Bool => &[Bool],
            Bytes => &[Bytes],
            Uuid => &[Uuid],
            Span => &[Span],
        }
    }
}

impl Sort {
    /// Reads `int` as tame integers, and `INT` as any.
    pub fn named(name: &str) -> Option<Self> {
        let (kind, lower) = KINDS.iter().find(|(_, known)| known.eq_ignore_ascii_case(name))?;
        Some(if name == *lower { kind.tame() } else { kind.any() })
    }

    pub fn fits(self, wanted: Self) -> bool {
        self.kind == wanted.kind && (wanted.wild || !self.wild)
    }

    /// The tag of its nodes.
    pub fn tag(self) -> char {
        char::from(if self.wild { b'A' } else { b'a' } + self.kind as u8)
    }
}

/// Simple expressions that can replace a node.
pub fn constants(tag: char) -> Vec<String> {
    let kind = KINDS[tag.to_ascii_lowercase() as usize - 'a' as usize].0;
    let of = TYPES.iter().find(|of| of.kind == kind).unwrap();
    let values = of.tame.split(';').take(if kind == Bool { 2 } else { 1 });
    values.map(|value| format!("'{value}'::{}", of.base)).collect()
}

pub struct Type {
    pub name: &'static str,
    /// Without a modifier.
    pub base: &'static str,
    pub oid: u32,
    pub kind: Kind,
    /// Whether equal values in a column of this type look the same.
    pub settled: bool,
    pub tame: &'static str,
    /// More values that fit. Those of a kind that has no limits count as tame.
    pub extreme: &'static str,
    /// Texts that a column of this type refuses.
    pub unfit: &'static str,
}

pub const INTEGER: Type = Type {
    name: "integer",
    base: "integer",
    oid: 23,
    kind: Int,
    settled: true,
    tame: "1;0;2;3;4;5;7;10;-1;-3",
    extreme: "2147483647;-2147483648;2147483646;32768;-32769;65536;16777217;256",
    unfit: "2147483648;1.5;;x",
};

pub const BIGINT: Type = Type {
    name: "bigint",
    base: "bigint",
    oid: 20,
    extreme: "9223372036854775807;-9223372036854775808;2147483648;-2147483649;9007199254740993",
    unfit: "9223372036854775808;1e3",
    ..INTEGER
};

/// The values of a column that numbers the rows, or refers to one that does.
pub const ID: Type =
    Type { tame: "1;2;3;4;5;6;7;8;9;10;11;12;14;17;21;25;29", extreme: "", ..INTEGER };
pub const BIG_ID: Type = Type { tame: ID.tame, extreme: "", ..BIGINT };

const NUMERIC: Type = Type {
    name: "numeric",
    base: "numeric",
    oid: 1700,
    kind: Num,
    settled: false,
    tame: "1.0;1.00;0.0;2.5;-2.5;0.1;3;1.5;-0.005;99.995;10.000;0.333333333333333333333",
    extreme: "NaN;Infinity;-Infinity;123456789012345678901234567890.123456789;-1e30;1e-20;\
              9223372036854775807.5;2147483647.5;0.99999999999999999999;10000;\
              170141183460469231731687303715884105728",
    unfit: "1.2.3;;1e",
};

const DOUBLE: Type = Type {
    name: "double precision",
    base: "float8",
    oid: 701,
    kind: Float,
    settled: false,
    tame: "1;0;-0;2.5;-2.5;0.1;3;1.5;0.5;100.125;-0.001",
    extreme: "NaN;Infinity;-Infinity;1.7976931348623157e308;-1e300;5e-324;1e-300;1e15;1e-5;\
              9007199254740992;9223372036854775808;2147483647.5;0.30000000000000004",
    unfit: "1e309;1e-400;one",
};

pub const TEXT: Type = Type {
    name: "text",
    base: "text",
    oid: 25,
    kind: Text,
    settled: true,
    tame: "a;;b;ab;A;abc;a ;é;ba;B",
    extreme: " ; a b ;Straße;ǅ;İı;ΣΑΣ;日本語;😀;e\u{301};\u{ffee};a%;a_c;it's;a\\b;a,b,c;12;NULL;a\tb",
    unfit: "",
};

const CHAR: Type = Type {
    name: "char(3)",
    base: "bpchar",
    oid: 1042,
    kind: Char,
    tame: "a;;b;ab;A;abc;a ;é",
    extreme: " ; a;日本語;😀;a%;ß;a\t;ab   ",
    unfit: "abcdefg;日本語日本語語",
    ..TEXT
};

const TIMESTAMP: Type = Type {
    name: "timestamp",
    base: "timestamp",
    oid: 1114,
    kind: Stamp,
    settled: true,
    tame: "2000-01-01 00:00:00;1999-12-31 23:59:59.999999;2024-02-29 12:30:45.5;2024-01-31 00:00:00;\
           2024-02-29 00:00:00;2021-01-03T04:05:06.789;1995-06-15 18:00",
    extreme: "infinity;-infinity;294276-12-31 23:59:59;4713-01-01 00:00:00 BC;0001-01-01 00:00:00;\
              0001-12-31 23:59:59.25 BC;epoch;1582-10-10 24:00:00;10000-01-01 00:00:00",
    unfit: "2023-02-29 00:00:00;294277-01-01 00:00:00;noon;2024-01-01 25:00:00",
};

/// The first type of each kind has no modifier. One that is listed twice is chosen twice as often.
pub const TYPES: &[Type] = &[
    INTEGER,
    INTEGER,
    BIGINT,
    Type {
        name: "smallint",
        base: "smallint",
        oid: 21,
        extreme: "32767;-32768;255;-129",
        unfit: "32768;-32769",
        ..INTEGER
    },
    Type {
        name: "boolean",
        base: "boolean",
        oid: 16,
        kind: Bool,
        settled: true,
        tame: "true;false",
        extreme: "t;no;on;0",
        unfit: "maybe;2",
    },
    NUMERIC,
    Type {
        name: "numeric(8,2)",
        settled: true,
        extreme: "NaN;999999.99;-999999.994;0.005;10000",
        unfit: "999999.995;Infinity;1e6",
        ..NUMERIC
    },
    DOUBLE,
    Type {
        name: "real",
        base: "real",
        oid: 700,
        extreme: "NaN;Infinity;-Infinity;3.4028235e38;1e-45;16777216;1234567;1e-5;2147483648",
        unfit: "1e39;1e-50",
        ..DOUBLE
    },
    TEXT,
    TEXT,
    Type { name: "varchar(5)", base: "varchar", oid: 1043, kind: Text, tame: TEXT.tame, ..CHAR },
    CHAR,
    Type { name: "char(6)", ..CHAR },
    Type {
        name: "bytea",
        base: "bytea",
        oid: 17,
        kind: Bytes,
        settled: true,
        tame: "\\x61;\\x;\\x00;\\x0000;\\x0001;\\xff;\\x6100;ab",
        extreme: "\\xff00ff;\\x00ff;\\001\\\\;\\xDEADbeef;é;\\x01",
        unfit: "\\x6;\\xzz;\\9",
    },
    Type {
        name: "uuid",
        base: "uuid",
        oid: 2950,
        kind: Uuid,
        settled: true,
        tame: "00000000-0000-0000-0000-000000000000;ffffffff-ffff-ffff-ffff-ffffffffffff;\
               6f1c2d3e-4a5b-4c6d-8e7f-901a2b3c4d5e;80000000-0000-4000-8000-000000000001",
        extreme: "{6F1C2D3E-4A5B-4C6D-8E7F-901A2B3C4D5E};0190a1b2c3d47e5f8a6b7c8d9e0f1a2b",
        unfit: "6f1c2d3e;gggggggg-0000-0000-0000-000000000000",
    },
    Type {
        name: "date",
        base: "date",
        oid: 1082,
        kind: Date,
        settled: true,
        tame: "2000-01-01;1999-12-31;2024-02-29;2024-01-31;2021-01-03;2024-12-30;1995-06-15",
        extreme: "infinity;-infinity;5874897-12-31;4713-01-01 BC;0001-01-01;0001-12-31 BC;294277-01-01",
        unfit: "2023-02-29;5874898-01-01;2024-13-01;soon",
    },
    TIMESTAMP,
    Type { name: "timestamp(1)", ..TIMESTAMP },
    Type {
        name: "timestamptz",
        base: "timestamptz",
        oid: 1184,
        kind: Zoned,
        tame: "2000-01-01 00:00:00+00;2000-01-01 05:30:00+05:30;1999-12-31 23:59:59.999999Z;\
               2024-02-29 12:30:45.5;2024-01-30 16:00:00-08;2021-01-03T04:05:06.789+01:00",
        ..TIMESTAMP
    },
    Type {
        name: "interval",
        base: "interval",
        oid: 1186,
        kind: Span,
        settled: false,
        tame: "1 day;24 hours;0;1 mon;30 days;-1 day;1 year 2 mons -3 days 04:05:06.7;90 minutes;\
               -00:00:00.000001;1.5 weeks;P1M2DT3H",
        extreme: "infinity;-infinity;178000000 years;-178000000 years;2147483647 days;\
                  2562047788 hours;1 day ago;1-2",
        unfit: "179000000 years;1 fortnight;2147483648 days",
    },
];

/// How a literal is written.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// In quotes, or a parameter of no declared type. Its place decides its type.
    Untyped,
    /// As a number, a truth value or a string where that keeps its kind, and else with `::`.
    Natural,
    Prefixed,
    Cast,
}

#[derive(Clone)]
pub struct Literal {
    pub of: &'static Type,
    pub pool: &'static str,
    pub style: Style,
    /// The percentage of draws that give NULL.
    pub nulls: u32,
    pub value: Option<&'static str>,
}

impl Literal {
    pub fn draw(&mut self, rng: &mut Rng) {
        let values: Vec<_> = self.pool.split(';').collect();
        self.value = rng.choice(values).filter(|_| rng.u32(..100) >= self.nulls);
    }

    /// The type that is declared for it as a parameter.
    pub fn oid(&self) -> u32 {
        if self.style == Style::Untyped { 0 } else { self.of.oid }
    }

    pub fn sql(&self) -> String {
        let Type { base, .. } = self.of;
        let quoted =
            self.value.map_or("NULL".to_owned(), |v| format!("'{}'", v.replace('\'', "''")));
        match (self.style, self.value, *base) {
            (Style::Untyped, ..) | (Style::Natural, Some(_), "text") => quoted,
            (Style::Natural, Some(value), "integer" | "bigint")
            | (Style::Natural, Some(value @ ("true" | "false")), "boolean") => value.to_owned(),
            (Style::Natural, Some(value), "numeric") if value.contains('.') => value.to_owned(),
            (Style::Prefixed, Some(_), _) => format!("{base} {quoted}"),
            (Style::Cast, ..) => format!("CAST({quoted} AS {base})"),
            _ => format!("{quoted}::{base}"),
        }
    }
}
