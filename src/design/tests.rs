//! One conformance test for every storage, against plain loops over the same numbers.

use ndarray::{Array2, ShapeBuilder, s};

use super::*;
use crate::kernels::{add_combination, cross, dot, slices, zeros};
use crate::testing::{assert_close, random_columns};

fn assert_combines(design: &dyn Design, x: &Columns, columns: Range<usize>) {
    let n = design.shape().0;
    let coefficients = random_columns(columns.len(), 1 + n % 19, 8);
    let combined = design.combine(columns.clone(), &slices(&coefficients));
    assert_eq!(combined.len(), coefficients.len());
    let row = |i: usize| x[columns.clone()].iter().map(|x| x[i]).collect();
    let rows: Columns = (0..n).map(row).collect();
    for (combined, coefficients) in combined.iter().zip(&coefficients) {
        assert_eq!(combined.len(), n);
        for (i, row) in rows.iter().enumerate() {
            assert_close(combined[i], dot(row, coefficients), 1e-5);
            assert!(*row != rows[0] || combined[i] == combined[0]);
        }
    }
}

fn assert_conforms(design: &dyn Design, expected: &Columns) {
    let (n, p) = design.shape();
    assert_eq!((n, p), (expected[0].len(), expected.len()));
    let picked = [p - 1, 0, p - 1];
    assert_eq!(design.gather(&picked), picked.map(|j| expected[j].clone()));

    for columns in [0..p, 1..p.min(4), 1..1] {
        assert_combines(design, expected, columns);
    }

    let vectors = random_columns(n, 1 + n % 6, 7);
    let uneven = (0..n).map(|i| ((i + n) % 3) as f64 * 0.7 + f64::from(i == n - 1));
    let weights = [vec![1.0; n], uneven.collect()];
    let probe = Probe {
        vectors: slices(&vectors),
        weightings: weights.iter().map(|w| Weighting::new(w)).collect(),
    };
    let sums = design.sweep(&probe)(1..p);
    for (j, column) in expected[1..].iter().enumerate() {
        for (products, vector) in sums.products.iter().zip(&vectors) {
            assert_close(products[j], dot(column, vector), 1e-4);
        }
        for (moments, weights) in sums.moments.iter().zip(&weights) {
            let total: f64 = weights.iter().sum();
            let mean = dot(column, weights) / total;
            let squares: Vec<f64> = column.iter().map(|x| (x - mean).powi(2)).collect();
            let variance = dot(&squares, weights) / total;
            assert_close(moments[j].mean, mean, 1e-5);
            assert_close(moments[j].variance, variance, 1e-5);
            assert_eq!(moments[j].variance == 0.0, variance < 1e-20);
        }
    }
}

/// Stored entries of each line, as a compressed matrix wants them.
fn compress(lines: &Columns) -> (Vec<i32>, Vec<i32>, Vec<f64>) {
    let (mut starts, mut indices, mut values) = (vec![0], vec![], vec![]);
    for line in lines {
        for (i, &value) in line.iter().enumerate().filter(|(_, x)| **x != 0.0) {
            indices.push(i as i32);
            values.push(value);
        }
        starts.push(indices.len() as i32);
    }
    (starts, indices, values)
}

#[test]
fn every_storage_gives_the_same_sums() {
    let p = 21;
    for n in (1..=64).chain([130, 2100]) {
        let to_dosages = |x: &Vec<f64>| x.iter().map(|x| (1.5 * x + 1.5).floor()).collect();
        let mut x: Columns = random_columns(n, p, 1).iter().map(to_dosages).collect();
        (x[2], x[3]) = (vec![0.0; n], vec![2.0; n]);
        x.iter_mut().for_each(|x| x[n - 1] = x[0]);

        let by_rows = Array2::from_shape_fn((n, p), |(i, j)| x[j][i]);
        let by_columns = Array2::from_shape_fn((n, p).f(), |(i, j)| x[j][i]);
        let spaced = Array2::from_shape_fn((2 * n, 2 * p), |(i, j)| x[j / 2][i / 2] as i8);
        assert_conforms(&Dense(by_rows.view()), &x);
        assert_conforms(&Dense(by_columns.view()), &x);
        assert_conforms(&Dense(by_columns.mapv(|x| x as f32).view()), &x);
        assert_conforms(&Dense(spaced.slice(s![..;2, ..;2])), &x);

        let rows: Columns = by_rows.outer_iter().map(|row| row.to_vec()).collect();
        for (compressed, lines) in [(Compressed::Columns, &x), (Compressed::Rows, &rows)] {
            let (starts, indices, values) = compress(lines);
            let sparse = Sparse {
                shape: (n, p),
                compressed,
                starts: &starts,
                indices: &indices,
                values: &values,
            };
            assert_conforms(&sparse, &x);
        }

        let stride = n.div_ceil(4);
        let mut packed = vec![0_u8; stride * p];
        for ((i, j), &dosage) in by_rows.indexed_iter() {
            packed[j * stride + i / 4] |= [3, 2, 0][dosage as usize] << (2 * (i % 4));
        }
        let (samples, variants): (Vec<usize>, Vec<usize>) = ((0..n).collect(), (0..p).collect());
        let (first, second) = packed.split_at(5 * stride);
        let genotypes = Genotypes::new(vec![first, second], n, &samples, &variants);
        assert_conforms(&genotypes.unwrap(), &x);
    }
}

#[test]
fn missing_calls_take_the_mean_of_the_samples_in_view() {
    // Samples 0 to 3 hold two copies, a missing call, one copy and none.
    let packed = [0b11_10_01_00, 0b11_10_01_00];
    for (samples, dosages) in [
        (vec![2, 1, 0], vec![1.0, 1.5, 2.0]),
        (vec![0, 0, 1, 3, 3, 3], vec![2.0, 2.0, 0.8, 0.0, 0.0, 0.0]),
    ] {
        let genotypes = Genotypes::new(vec![&packed], 4, &samples, &[0, 1]).unwrap();
        assert_conforms(&genotypes, &vec![dosages; 2]);
    }
}

#[test]
fn genotypes_times_many_vectors_match_their_decoded_columns() {
    // Between them, the shapes cross every tile of the tables, in both directions.
    let shapes = [
        (3, 400, 6),
        (261, 2100, 9),
        (2307, 390, 24),
        (16_500, 384, 7),
        (9, 16_500, 35),
    ];
    for (file_samples, p, n_vectors) in shapes {
        let stride = usize::div_ceil(file_samples, 4);
        let mut packed = vec![0_u8; stride * p];
        for (j, draws) in random_columns(file_samples, p, 1).iter().enumerate() {
            let missing = [0.0, 0.02, 0.5, 1.0][j % 4];
            for i in 0..file_samples {
                let draw = draws[i % (file_samples - 1)].abs();
                let call = if j % 5 == 0 { j } else { (draw * 1e4) as usize };
                let code = if draw < missing {
                    1
                } else {
                    [0, 2, 3][call % 3]
                };
                packed[j * stride + i / 4] |= code << (2 * (i % 4));
            }
        }
        let variants: Vec<usize> = (0..p).rev().collect();
        let some = (0..file_samples).filter(|i| i % 7 != 1).chain([0]);
        for samples in [(0..file_samples).collect(), some.collect::<Vec<_>>()] {
            let genotypes =
                Genotypes::new(vec![&packed], file_samples, &samples, &variants).unwrap();
            let x = genotypes.gather(&(0..p).collect::<Vec<_>>());
            let assert_near = |ours: &Columns, expected: &Columns| {
                assert_eq!(
                    (ours.len(), ours[0].len()),
                    (expected.len(), expected[0].len())
                );
                for (ours, expected) in ours.iter().zip(expected) {
                    let size = expected.iter().fold(0.0, |a: f64, b| a.max(b.abs()));
                    assert!((ours.iter().zip(expected)).all(|(a, b)| (a - b).abs() < 1e-5 * size));
                }
            };
            let [vectors, coefficients] = [samples.len(), p].map(|length| {
                let mut vectors = random_columns(length, n_vectors, 2);
                vectors[1].iter_mut().for_each(|x| *x *= 1e-60);
                vectors
            });
            let probe = Probe {
                vectors: slices(&vectors),
                weightings: Vec::new(),
            };
            assert_near(
                &genotypes.sweep(&probe)(0..p).products,
                &cross(&slices(&x), &probe.vectors),
            );

            let mut expected = zeros(samples.len(), n_vectors);
            add_combination(&slices(&x), |j, v| coefficients[v][j], &mut expected);
            let combined = genotypes.combine(0..p, &slices(&coefficients));
            assert_near(&combined, &expected);
            assert!(combined.iter().all(|sums| sums.first() == sums.last()));
        }
    }
}
