//! Zones, anchors and rates. What is read can be written and read again, and a calendar's periods leave no gap.

use weirgate::{Anchor, END_OF_TIME, Rate, Zone};

use crate::{input::Input, support::START};

pub fn run(input: &[u8]) {
    let mut input = Input(input);
    let now = input.number(8) % END_OF_TIME;
    let (Ok(rate), Ok(zone)) = (input.line().parse::<Rate>(), input.line().parse::<Zone>()) else { return };
    assert_eq!(rate.to_string().parse(), Ok(rate));
    let anchor = Anchor::parse(&input.line(), zone).unwrap_or(Anchor::midnight(zone));
    // A ticket carries the zone as text.
    assert_eq!(anchor.zone().to_string().parse(), Ok(anchor.zone()));

    let window = |time| rate.period.window(time, Some(anchor));
    let (start, end) = window(now);
    assert!(start <= now && now < end, "{now} is not in {start}..{end}");
    assert_eq!([window(start), window(end - 1)], [(start, end); 2]);
    assert!(end > END_OF_TIME || window(end).0 == end);
}

pub fn seeds() -> Vec<Vec<u8>> {
    let texts = [
        "10/day\nEurope/Berlin\n2027-03-28T02:30",
        "$1.50/month\n+09:00\n2027-03-01T00:00+09:00",
        "2 GB/week\nPacific/Apia\n31",
        "5k/year\nAustralia/Lord_Howe\n2024-02-29T00:00:00.5-03:00[America/Sao_Paulo]",
        "0.5/1h30m\nUTC\n1800000000",
    ];
    texts.map(|text| [&START.to_le_bytes(), text.as_bytes()].concat()).into()
}
