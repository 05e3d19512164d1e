//! Every request against plain loops over the standardised matrix.

use super::*;
use crate::design::Dense;
use crate::kernels::{cross, dot, slices, total};
use crate::testing::{as_array, assert_close, random_columns};

const EXCLUDED: usize = 3;

fn standardized(x: &Columns) -> Columns {
    let standardize = |(j, x): (usize, &Vec<f64>)| {
        let n = x.len() as f64;
        let centred: Vec<f64> = x.iter().map(|value| value - total(x) / n).collect();
        let factor = f64::from(j != EXCLUDED) / (dot(&centred, &centred) / n).sqrt();
        centred.iter().map(|value| value * factor).collect()
    };
    x.iter().enumerate().map(standardize).collect()
}

/// From each run of columns in turn, as the workers of a cluster would give them.
fn answers(x: &Columns, vectors: &Columns, runs: &[(usize, usize)], threads: usize) -> Vec<Answer> {
    let frame = Arc::new(Frame {
        weights: vec![1.0; x[0].len()],
        covariates: Vec::new(),
        centred: true,
        excluded: vec![EXCLUDED],
    });
    let requests = [
        Request::Products(vectors.clone()),
        Request::Squares(vectors.clone()),
        Request::Kinship(vectors.clone()),
        Request::KinshipMatrix,
        Request::Largest {
            groups: vec![vectors.clone()],
            keep: 5,
        },
    ];
    let queries = requests.map(|request| Query {
        frame: frame.clone(),
        request,
    });
    let control = Control::default();
    Answer::merge(runs.iter().map(|&(start, end)| {
        let block = as_array(&x[start..end].to_vec());
        let scan = || LocalSource::new(&Dense(block.view()), start).scan(&queries, &control);
        control.run(threads, scan).unwrap()
    }))
}

fn numbers(answer: &Answer) -> Vec<f64> {
    match answer {
        Answer::ByColumn(vectors) => vectors.concat(),
        Answer::ByRow(vectors) => vectors.concat(),
        Answer::Hits { lists, .. } => lists[0].iter().map(|hit| hit.feature as f64).collect(),
    }
}

#[test]
fn answers_match_plain_loops_however_x_is_divided() {
    let (n, p) = (23, 2500);
    let (x, vectors) = (random_columns(n, p, 1), random_columns(n, 2, 2));
    let z = standardized(&x);
    let products = cross(&slices(&z), &slices(&vectors));
    let squares: Vec<f64> = (0..p)
        .map(|j| products.iter().map(|v| v[j] * v[j]).sum())
        .collect();
    let rows: Columns = (0..n)
        .map(|i| z.iter().map(|column| column[i]).collect())
        .collect();
    let mut order: Vec<usize> = (0..p).collect();
    order.sort_by(|&a, &b| squares[b].total_cmp(&squares[a]));
    let expected = [
        products.concat(),
        squares,
        cross(&slices(&rows), &slices(&products)).concat(),
        cross(&slices(&rows), &slices(&rows)).concat(),
        order[..5].iter().map(|&j| j as f64).collect(),
    ];
    for runs in [&[(0, p)][..], &[(0, 2), (2, 1700), (1700, p)]] {
        for (answer, expected) in answers(&x, &vectors, runs, 1).iter().zip(&expected) {
            assert_eq!(numbers(answer).len(), expected.len());
            (numbers(answer).iter().zip(expected)).for_each(|(a, b)| assert_close(*a, *b, 1e-9));
        }
    }
    let bits = |threads| {
        Vec::from_iter(
            answers(&x, &vectors, &[(0, p)], threads)
                .iter()
                .map(numbers),
        )
    };
    assert!(bits(1) == bits(3));
}

#[test]
fn ties_among_the_largest_go_to_the_first() {
    let values: Vec<f64> = (0..100).map(|j| f64::from(j % 7)).collect();
    assert_eq!(largest(&values, 3, 0.0), [6, 13, 20]);
    assert_eq!(largest(&values, 50, 5.0).len(), 14);
    assert!(largest(&values, 0, 0.0).is_empty());
}
