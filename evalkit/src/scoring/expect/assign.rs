//! Optimal one-to-one pairing: the Hungarian method, by shortest augmenting paths.
//!
//! The solver of the `pathfinding` crate takes cubic time when the gains tie, as they do for a loop's
//! repeated calls: 28 s for 1,000 of them in a debug build, where this takes 0.06 s.

/// Gives each row a column of its own, or none, so that the total gain is the greatest possible.
/// A gain of 0 means that the two cannot be paired; none may be negative. `gain` should be cheap.
pub(crate) fn assign(
    rows: usize,
    columns: usize,
    gain: impl Fn(usize, usize) -> i128,
) -> Vec<Option<usize>> {
    let mut column_of = vec![None; rows];
    let mut keep = |row: usize, column: usize| {
        column_of[row] = (gain(row, column) > 0).then_some(column);
    };
    if rows <= columns {
        cover(rows, columns, &gain).for_each(|(row, column)| keep(row, column));
    } else {
        cover(columns, rows, |column, row| gain(row, column))
            .for_each(|(column, row)| keep(row, column));
    }
    column_of
}

/// Whether every row can have a column of its own that it fits, with no column left over.
pub(crate) fn pair_all(rows: usize, columns: usize, fits: impl Fn(usize, usize) -> bool) -> bool {
    if rows != columns {
        return false;
    }
    let fits: Vec<bool> = (0..rows * columns).map(|at| fits(at / columns, at % columns)).collect();
    let gain = |row, column| i128::from(fits[row * columns + column]);
    assign(rows, columns, gain).iter().all(Option::is_some)
}

/// The best pairs that cover every row. There must be no more rows than columns.
fn cover(
    rows: usize,
    columns: usize,
    gain: impl Fn(usize, usize) -> i128,
) -> impl Iterator<Item = (usize, usize)> {
    #[derive(Clone, Default)]
    struct Column {
        owner: Option<usize>,
        price: i128,
        distance: i128,
        /// The column whose owner reaches this one soonest; `None` for the row being placed.
        via: Option<usize>,
    }

    let mut table = vec![Column::default(); columns];
    let mut order: Vec<usize> = (0..columns).collect();
    for new_row in 0..rows {
        // Dijkstra's search from the new row to the nearest free column. From a column that has an
        // owner, it goes on through that row, which would have to move.
        table.iter_mut().for_each(|column| column.distance = i128::MAX);
        let (mut row, mut via, mut offset) = (new_row, None, 0);
        // The first `reached` of `order` are the columns whose distance is final.
        let mut reached = 0;
        let free = loop {
            let mut nearest = (i128::MAX, true, reached);
            for (place, &at) in order.iter().enumerate().skip(reached) {
                let column = &mut table[at];
                let distance = offset + column.price - gain(row, at);
                if distance < column.distance {
                    (column.distance, column.via) = (distance, via);
                }
                // Among equals a free column ends the search, which keeps repeated calls cheap.
                nearest = nearest.min((column.distance, column.owner.is_some(), place));
            }
            order.swap(reached, nearest.2);
            let at = order[reached];
            reached += 1;
            let Some(owner) = table[at].owner else { break at };
            offset = table[at].distance - table[at].price + gain(owner, at);
            (row, via) = (owner, Some(at));
        };

        // The new prices keep every step of a later search from being negative. Then each row on the
        // path moves one column along, which makes room for the new row.
        let length = table[free].distance;
        for &at in &order[..reached] {
            table[at].price += length - table[at].distance;
        }
        let mut at = free;
        while let Some(previous) = table[at].via {
            table[at].owner = table[previous].owner;
            at = previous;
        }
        table[at].owner = Some(new_row);
    }
    table.into_iter().enumerate().filter_map(|(at, column)| Some((column.owner?, at)))
}
