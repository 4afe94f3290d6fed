//! The forms that annotation values take. Each says what it allows, and parses text.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};
use std::str::FromStr;

use ipnet::IpNet;

use super::ProbeProtocol;
use super::finding::quoted;
use crate::config::{ReclaimPolicy, names};
use crate::model::{Kind, Owner, ResourceId, Selector, Tags};

/// An error may say which part of the value is wrong.
pub type Parsed<T> = Result<T, Option<String>>;

pub struct Form<T> {
    /// Completes "use …".
    pub allowed: &'static str,
    pub parse: fn(&str) -> Parsed<T>,
    /// Otherwise an empty value is the same as no annotation.
    pub empty_is_a_value: bool,
    /// Otherwise the spaces around the whole value are dropped first.
    pub keeps_spaces: bool,
}

impl<T> Form<T> {
    pub const fn new(allowed: &'static str, parse: fn(&str) -> Parsed<T>) -> Self {
        Self { allowed, parse, empty_is_a_value: false, keeps_spaces: false }
    }

    const fn even_if_empty(self) -> Self {
        Self { empty_is_a_value: true, ..self }
    }

    const fn with_spaces(self) -> Self {
        Self { keeps_spaces: true, ..self }
    }
}

macro_rules! number {
    ($type:ty, $least:literal, $most:literal) => {
        Form::<$type>::new(concat!("a whole number from ", $least, " to ", $most), |text| {
            text.parse().ok().filter(|number| ($least..=$most).contains(number)).ok_or(None)
        })
    };
}
pub(super) use number;

/// A list whose entries stand or fall one by one.
pub struct Entries<T> {
    /// In order, without repeats.
    pub valid: Vec<T>,
    /// What is wrong with each of the others.
    pub bad: Vec<String>,
}

/// The entries of a `k=v,k=v` list, repeats included.
pub struct Pairs {
    pub pairs: Vec<(String, String)>,
    /// What is wrong with the other entries.
    pub malformed: Vec<String>,
}

pub enum PortReference {
    Number(u16),
    Name(String),
}

pub const BOOLEAN: Form<bool> =
    Form::new("`true` or `false`", |text| one_of(text, &[("true", true), ("false", false)]));

pub const RECLAIM_POLICY: Form<ReclaimPolicy> = Form::new("`Retain` or `Delete`", |text| {
    one_of(text, &[("retain", ReclaimPolicy::Retain), ("delete", ReclaimPolicy::Delete)])
});

/// An empty one overrides `appProtocol`, as it does upstream.
pub const PROBE_PROTOCOL: Form<ProbeProtocol> = Form::new("`tcp`, `http` or `https`", |text| {
    use ProbeProtocol::{Http, Https, Tcp};
    one_of(text, &[("", Tcp), ("tcp", Tcp), ("http", Http), ("https", Https)])
})
.even_if_empty();

pub const PATH: Form<String> = Form::new("a URL path without spaces", |text| {
    require(!text.contains(|c: char| c.is_whitespace() || c.is_control()), text)
});

pub const PORT: Form<PortReference> =
    Form::new("a number from 1 to 65535, or the name of a Service port", |text| match text.parse::<i64>() {
        Ok(number) => u16::try_from(number).ok().filter(|number| *number != 0).map(PortReference::Number).ok_or(None),
        Err(_) => require(is_word(text, 63, "-"), text).map(PortReference::Name),
    });

pub const NAME: Form<String> = Form::new("an Azure name of up to 80 letters, digits, `_`, `.` and `-`", |text| {
    require(names::resource_name(text).is_ok(), text)
});

pub const GROUP: Form<String> =
    Form::new("a resource group's name of up to 90 letters, digits, `_`, `.`, `-` and brackets", |text| {
        require(names::resource_group(text).is_ok(), text)
    });

pub const NAMES: Form<Vec<String>> = Form::new("names, separated by commas", |text| {
    list(text.split(',').filter(|name| !name.trim().is_empty()), |name| {
        entry(names::resource_name(name).is_ok(), &name.to_lowercase())
    })
});

pub const PREFIX_ID: Form<ResourceId> = Form::new("the resource ID of a public IP prefix", |text| {
    let id = text.parse::<ResourceId>().ok();
    // The prefix's name becomes part of the public IP's.
    id.filter(|id| id.kind() == Kind::PublicIpPrefix && names::resource_name(id.name()).is_ok()).ok_or(None)
});

pub const DNS_LABEL: Form<String> = Form::new("up to 63 letters, digits and `-`", |text| {
    require(text.is_empty() || (is_word(text, 63, "-") && !text.ends_with('-')), text)
})
.even_if_empty();

pub const TAGS: Form<Pairs> = Form::new("`key=value` pairs, separated by commas", |text| {
    let tags = pairs(text);
    // Reserved keys are dropped later, with a warning.
    for (key, value) in tags.pairs.iter().filter(|(key, _)| !Owner::is_reserved_tag(key)) {
        names::tag(key, value)?;
    }
    if tags.pairs.len() > Tags::MOST { Err(Some(format!("Azure takes {} tags at most", Tags::MOST))) } else { Ok(tags) }
})
.with_spaces();

pub const IP_TAGS: Form<Pairs> = Form::new("`type=tag` pairs, separated by commas", |text| {
    require(!text.contains(|c: char| c.is_control() && !c.is_whitespace()), text).map(|_| pairs(text))
})
.even_if_empty();

pub const IPV4: Form<IpAddr> =
    Form::new("an IPv4 address", |text| text.parse().ok().filter(IpAddr::is_ipv4).ok_or(None));
pub const IPV6: Form<IpAddr> =
    Form::new("an IPv6 address", |text| text.parse().ok().filter(IpAddr::is_ipv6).ok_or(None));

pub const ADDRESSES: Form<Vec<IpAddr>> =
    Form::new("IP addresses, separated by commas", |text| list(text.split(','), parsed));

pub const LINK_ADDRESSES: Form<Vec<Ipv4Addr>> =
    Form::new("IPv4 addresses, separated by spaces", |text| list(text.split_whitespace(), parsed));

/// An empty list is one bad entry, as it must not open the Service to everyone.
pub const RANGES: Form<Entries<IpNet>> =
    Form::new("CIDR ranges such as `192.0.2.0/24`, separated by commas", |text| Ok(entries(text.split(','), range)))
        .even_if_empty();

/// Azure adds tags all the time, so only their shape is checked. It also takes an address or a range in their place.
pub const SERVICE_TAGS: Form<Entries<String>> =
    Form::new("service tags such as `AzureFrontDoor.Backend`, separated by commas", |text| {
        Ok(entries(text.split(','), |tag| {
            let named = is_word(tag, 128, "._-") && tag.starts_with(|c: char| c.is_ascii_alphabetic());
            let valid = named || tag.parse::<IpAddr>().is_ok() || range(tag).is_ok();
            valid.then(|| tag.to_owned()).ok_or_else(|| format!("{} is not a service tag", quoted(tag)))
        }))
    })
    .even_if_empty();

pub const HOST_NAMES: Form<Vec<String>> = Form::new("domain names, separated by spaces", |text| {
    list(text.split_whitespace(), |name| entry(is_word(name.trim_start_matches("*."), 253, "._-"), name))
});

pub const SUBSCRIPTIONS: Form<Vec<String>> = Form::new("subscription IDs, separated by spaces, or `*`", |text| {
    list(text.split_whitespace(), |id| entry(id == "*" || names::subscription(id).is_ok(), id))
});

pub const SELECTOR: Form<Selector> =
    Form::new("a label selector, as for `kubectl get -l`", |text| text.parse().map_err(Some));

/// A CIDR range without host bits, which Azure refuses and which leave in doubt what was meant.
pub fn range(text: &str) -> Result<IpNet, String> {
    // The standard library's parser refuses leading zeros, which some tools read as octal.
    let range =
        text.split_once('/').and_then(|(address, length)| IpNet::new(address.parse().ok()?, length.parse().ok()?).ok());
    match range {
        Some(range) if range == range.trunc() => Ok(range),
        Some(range) => Err(format!("{} has host bits set, and its network is {}", quoted(text), range.trunc())),
        None => Err(format!("{} is not a range", quoted(text))),
    }
}

fn one_of<T: Copy>(text: &str, words: &[(&str, T)]) -> Parsed<T> {
    words.iter().find(|(word, _)| word.eq_ignore_ascii_case(text)).map(|(_, value)| *value).ok_or(None)
}

/// A letter or digit, followed by more of them and by `punctuation`.
fn is_word(text: &str, longest: usize, punctuation: &str) -> bool {
    text.len() <= longest
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

fn require(valid: bool, text: &str) -> Parsed<String> {
    valid.then(|| text.to_owned()).ok_or(None)
}

fn entry(valid: bool, text: &str) -> Result<String, String> {
    if valid { Ok(text.to_owned()) } else { Err(bad_entry(text)) }
}

fn parsed<T: FromStr>(text: &str) -> Result<T, String> {
    text.parse().map_err(|_| bad_entry(text))
}

fn bad_entry(text: &str) -> String {
    format!("see the entry {}", quoted(text))
}

pub fn entries<'a, T: Ord + Clone>(
    texts: impl Iterator<Item = &'a str>,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Entries<T> {
    let (mut all, mut seen) = (Entries { valid: Vec::new(), bad: Vec::new() }, BTreeSet::new());
    for entry in texts.map(str::trim).map(parse) {
        match entry {
            Ok(value) => all.valid.extend(seen.insert(value.clone()).then_some(value)),
            Err(why) => all.bad.push(why),
        }
    }
    all
}

/// A list that one bad entry spoils.
fn list<'a, T: Ord + Clone>(
    texts: impl Iterator<Item = &'a str>,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Parsed<Vec<T>> {
    let Entries { valid, bad } = entries(texts, parse);
    bad.into_iter().next().map_or(Ok(valid), |why| Err(Some(why)))
}

fn pairs(text: &str) -> Pairs {
    let mut all = Pairs { pairs: Vec::new(), malformed: Vec::new() };
    for pair in names::pairs(text) {
        match pair {
            Ok((key, value)) => all.pairs.push((key.to_owned(), value.to_owned())),
            Err(why) => all.malformed.push(why),
        }
    }
    all
}
