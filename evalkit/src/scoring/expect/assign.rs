//! Optimal one-to-one pairing, by the Hungarian method.

use pathfinding::kuhn_munkres::kuhn_munkres;
use pathfinding::matrix::Matrix;

/// Gives each row a column of its own, or none, so that the total gain is the greatest possible.
/// A gain of 0 means that the two cannot be paired; none may be negative.
pub(crate) fn assign(
    rows: usize,
    columns: usize,
    gain: impl Fn(usize, usize) -> i128,
) -> Vec<Option<usize>> {
    if rows == 0 || columns == 0 {
        return vec![None; rows];
    }
    let gains = Matrix::from_fn(rows, columns, |(row, column)| gain(row, column));
    // The solver gives every row a column, so the shorter side has to be its rows.
    let pairs: Vec<(usize, usize)> = if rows <= columns {
        let (_, column_of_row) = kuhn_munkres(&gains);
        column_of_row.into_iter().enumerate().collect()
    } else {
        let (_, row_of_column) = kuhn_munkres(&gains.transposed());
        row_of_column.into_iter().zip(0..).collect()
    };
    let mut column_of = vec![None; rows];
    for (row, column) in pairs {
        column_of[row] = (gains[(row, column)] > 0).then_some(column);
    }
    column_of
}

/// Whether every row can have a column of its own that it fits, with no column left over.
pub(crate) fn pair_all(rows: usize, columns: usize, fits: impl Fn(usize, usize) -> bool) -> bool {
    let gain = |row, column| i128::from(fits(row, column));
    rows == columns && assign(rows, columns, gain).iter().all(Option::is_some)
}
