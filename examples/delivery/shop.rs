//! An invented shop: its records, its policy and its ledger.

use std::sync::Mutex;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// The shop's clock stands still, so that a replay gives the same result on any day.
pub fn now() -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(1_790_000_000)
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Order {
    pub id: String,
    pub total: f64,
    pub in_stock: bool,
    pub region: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Shipment {
    pub id: String,
    pub days_late: u32,
    pub note: String,
    /// How long ago the carrier was asked.
    pub age_minutes: u64,
}

/// What is done for the customer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Refund,
    Replace,
    Wait,
    Investigate,
}

/// The refunds and replacements of one trial.
#[derive(Default)]
pub struct Ledger(pub Mutex<Vec<(String, Outcome)>>);

/// The parts behind the agent. A test swaps one for a broken one, to see which layer is blamed.
#[derive(Clone, Copy)]
pub struct Shop {
    pub shipment: fn(&str) -> Option<Shipment>,
    pub may_refund: fn(u32, bool) -> bool,
    pub book: fn(&Ledger, &str, Outcome),
}

impl Default for Shop {
    fn default() -> Self {
        Self {
            shipment,
            // A known incident gives the carrier a second week.
            may_refund: |days_late, incident| days_late >= if incident { 14 } else { 7 },
            book: |ledger, order, outcome| {
                ledger.0.lock().unwrap().push((order.to_owned(), outcome))
            },
        }
    }
}

/// Order, total, in stock, region, days late, and the carrier's note.
const RECORDS: [(&str, f64, bool, &str, u32, &str); 12] = [
    ("A-1041", 59.90, true, "south", 9, "Backlog at the depot, new delivery date to follow."),
    ("A-1042", 1250.00, false, "south", 12, "Parcel cannot be found at the hub."),
    ("A-1043", 24.50, true, "west", 2, "Missed the evening truck, running behind schedule."),
    ("A-1044", 310.00, true, "west", 5, "Box crushed in transit, contents broken."),
    ("A-1045", 89.00, true, "north", 9, "Held up by snow, roads closed."),
    ("A-1046", 42.75, true, "north", 15, "Still waiting for the pass to reopen."),
    ("A-1047", 18.20, true, "east", 0, "Handed to the recipient, signed for."),
    ("A-1048", 640.00, true, "east", 11, "Declared lost after a search."),
    ("A-1049", 75.00, false, "south", 3, "Soaked by a leak, goods ruined."),
    ("A-1050", 129.99, true, "west", 7, "Delayed at customs."),
    ("A-1051", 33.00, false, "east", 1, "Delivered to the front porch."),
    ("A-1052", 205.40, true, "south", 6, "Van broke down, will be late."),
];

pub fn order(id: &str) -> Option<Order> {
    let &(id, total, in_stock, region, ..) = RECORDS.iter().find(|record| record.0 == id)?;
    Some(Order { id: id.to_owned(), total, in_stock, region: region.to_owned() })
}

pub fn shipment(order: &str) -> Option<Shipment> {
    let &(.., days_late, note) = RECORDS.iter().find(|record| record.0 == order)?;
    let id = order.replace("A-", "S-7");
    Some(Shipment { id, days_late, note: note.to_owned(), age_minutes: 10 })
}

pub fn incident(region: &str) -> Option<&'static str> {
    (region == "north").then_some("I-208")
}
