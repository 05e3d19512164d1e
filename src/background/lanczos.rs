//! Lanczos's method, which gives vᵀf(A)v for every f from one series of products with A.

use faer::Mat;

use crate::elementary::ln;
use crate::kernels::{add_scaled, dot, map_rows, sum_of};
use crate::linalg::eigenvalues;

/// Σ weight × f(node)
#[derive(Clone, Default)]
pub struct Quadrature {
    pub nodes: Vec<f64>,
    pub weights: Vec<f64>,
}

impl Quadrature {
    /// With f(x) = log(1 + gx).
    pub fn log_sum(&self, g: f64) -> f64 {
        let logs = map_rows(
            [&self.nodes],
            #[inline(always)]
            move |[node]| ln(1.0 + g * node),
        );
        dot(&logs, &self.weights)
    }

    /// With f(x) = 1 / (1 + gx).
    pub fn inverse_sum(&self, g: f64) -> f64 {
        sum_of([&self.nodes, &self.weights], move |[node, weight]| {
            weight / (1.0 + g * node)
        })
    }
}

pub struct Lanczos {
    square: f64,
    previous: Vec<f64>,
    pub current: Vec<f64>,
    diagonal: Vec<f64>,
    off_diagonal: Vec<f64>,
    /// Whether the vectors so far span a subspace that A keeps, so that the quadrature is exact.
    pub is_exhausted: bool,
}

impl Lanczos {
    pub fn new(start: Vec<f64>) -> Self {
        let square = dot(&start, &start);
        Self {
            square,
            previous: vec![0.0; start.len()],
            current: start.iter().map(|x| x / square.sqrt()).collect(),
            diagonal: Vec::new(),
            off_diagonal: Vec::new(),
            is_exhausted: square == 0.0,
        }
    }

    /// `image` is A times `current`.
    pub fn advance(&mut self, mut image: Vec<f64>) {
        let whole = dot(&image, &image).sqrt();
        add_scaled(
            &mut image,
            -self.off_diagonal.last().unwrap_or(&0.0),
            &self.previous,
        );
        let diagonal = dot(&image, &self.current);
        add_scaled(&mut image, -diagonal, &self.current);
        let length = dot(&image, &image).sqrt();
        self.diagonal.push(diagonal);
        self.off_diagonal.push(length);
        self.is_exhausted = length <= 1e-6 * whole;
        self.previous = std::mem::replace(
            &mut self.current,
            image.iter().map(|x| x / length).collect(),
        );
    }

    /// Appends Gauss's rule for this vector, times `factor`. `None` if a product was not finite.
    pub fn add_rule(&self, rule: &mut Quadrature, factor: f64) -> Option<()> {
        let size = self.diagonal.len();
        let entry = |i: usize, j: usize| match i.abs_diff(j) {
            0 => self.diagonal[i],
            1 => self.off_diagonal[i.min(j)],
            _ => 0.0,
        };
        let mut vectors = Mat::zeros(size, size);
        let nodes = eigenvalues(
            Mat::from_fn(size, size, entry).as_ref(),
            Some(vectors.as_mut()),
        )?;
        rule.nodes.extend(nodes.iter().map(|node| node.max(0.0)));
        rule.weights
            .extend((0..size).map(|k| factor * self.square * vectors[(0, k)].powi(2)));
        Some(())
    }
}
