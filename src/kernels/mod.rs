//! SIMD loops, dispatched at run time.

mod combinations;
mod gram;
mod products;
mod rows;

pub use combinations::add_combination;
pub use gram::{weighted_gram, weighted_squares};
pub use products::{add_cross, cross, first_sums, prefetch, quartet};
pub use rows::{
    add_scaled, dot, extend_rows, for_each_above, map_rows, product, sum_of, sums_of, total,
    vectorized,
};

/// A matrix as its columns.
pub type Columns = Vec<Vec<f64>>;

/// Work on fewer entries than this is done before another thread could wake.
pub const LEAST_THREADED_SIZE: usize = 1 << 18;

pub fn zeros(rows: usize, columns: usize) -> Columns {
    (0..columns).map(|_| vec![0.0; rows]).collect()
}

pub fn slices(columns: &[Vec<f64>]) -> Vec<&[f64]> {
    columns.iter().map(Vec::as_slice).collect()
}

/// log Σ exp(x), which is −∞ for no terms.
pub fn log_sum_exp(logs: &[f64]) -> f64 {
    let top = logs
        .iter()
        .fold(f64::NEG_INFINITY, |top, &log| top.max(log));
    if !top.is_finite() {
        return top;
    }
    top + logs.iter().map(|log| (log - top).exp()).sum::<f64>().ln()
}

/// From unnormalised log probabilities to probabilities.
pub fn softmax(logs: &[f64]) -> Vec<f64> {
    let log_total = log_sum_exp(logs);
    logs.iter().map(|log| (log - log_total).exp()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::control::Control;
    use crate::testing::{assert_close, random_columns};

    fn scalar_dot(a: &[f64], b: &[f64]) -> f64 {
        a.iter().zip(b).map(|(a, b)| a * b).sum()
    }

    fn lengths() -> impl Iterator<Item = usize> {
        (0..=64).chain([511, 513, 2050, 8200])
    }

    #[test]
    fn products_match_scalar_loops() {
        for n in lengths() {
            let left = random_columns(n, 1 + n % 9, 1);
            let right = random_columns(n, 1 + n % 7, 2);
            let products = cross(&slices(&left), &slices(&right));
            let gram = weighted_gram(&slices(&left), &right[0]);
            let squares = weighted_squares(&slices(&left), &right[0]);
            for (l, x) in left.iter().enumerate() {
                assert_close(squares[l], gram[l * (left.len() + 1)], 1e-11);
                for (r, y) in right.iter().enumerate() {
                    assert_close(products[r][l], scalar_dot(x, y), 1e-11);
                    assert_close(dot(x, y), scalar_dot(x, y), 1e-11);
                }
                for (j, y) in left.iter().enumerate() {
                    assert_close(
                        gram[l * left.len() + j],
                        scalar_dot(&product(x, y), &right[0]),
                        1e-11,
                    );
                }
            }
        }
    }

    #[test]
    fn combinations_match_scalar_loops() {
        for n in lengths() {
            let columns = random_columns(n, 1 + n % 9, 3);
            let factors = random_columns(columns.len(), 1 + n % 5, 4);
            let mut out = zeros(n, factors.len());
            add_combination(&slices(&columns), |j, v| factors[v][j], &mut out);
            for (out, factors) in out.iter_mut().zip(&factors) {
                add_scaled(out, -factors[0], &columns[0]);
                for (i, value) in out.iter().enumerate() {
                    let row: Vec<f64> = columns.iter().map(|column| column[i]).collect();
                    assert_close(*value, scalar_dot(&row[1..], &factors[1..]), 1e-12);
                }
            }
        }
    }

    #[test]
    fn many_vectors_and_threads_change_no_product() {
        let (x, weights) = (random_columns(700, 110, 6), random_columns(700, 1, 7));
        let x = slices(&x);
        let both = || Ok((cross(&x, &x), weighted_gram(&x, &weights[0])));
        let (products, gram) = both().unwrap();
        assert_close(products[109][3], scalar_dot(x[109], x[3]), 1e-11);
        assert!(Control::default().run(3, both).unwrap() == (products, gram));
    }

    #[test]
    fn visits_the_values_above_a_rising_threshold() {
        for n in lengths() {
            let values = random_columns(n, 1, 8).remove(0);
            let mut visited = Vec::new();
            for_each_above(&values, 0.1, |j, value| {
                visited.push(j);
                value
            });
            let is_record = |&j: &usize| values[..j].iter().fold(0.1, |a, &b| b.max(a)) < values[j];
            assert_eq!(visited, (0..n).filter(is_record).collect::<Vec<_>>());
        }
    }

    #[test]
    fn sums_match_scalar_loops() {
        for n in lengths() {
            let (x, shifts) = (random_columns(n, 6, 5), [0.3, -1.0, 0.0, 7.0]);
            let fused = first_sums(quartet(&slices(&x), 0, n), shifts, &x[4], &x[5]);
            for ((sums, column), shift) in fused.iter().zip(&x).zip(shifts) {
                let centred: Vec<f64> = column.iter().map(|x| x - shift).collect();
                let squares = scalar_dot(&product(&centred, &centred), &x[4]);
                let expected = [
                    scalar_dot(&centred, &x[4]),
                    squares,
                    scalar_dot(column, &x[5]),
                ];
                let plain = sums_of([&centred, &x[4]], |[c, w]| [w * c, w * c * c]);
                for (actual, expected) in
                    sums.iter().zip(expected).chain(plain.iter().zip(expected))
                {
                    assert_close(*actual, expected, 1e-11);
                }
            }
        }
    }
}
