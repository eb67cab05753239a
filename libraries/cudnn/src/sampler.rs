//! Spatial transformers: an affine grid, and bilinear sampling at its points.
//!
//! A point is `(x, y)`, where -1 and 1 are the centres of the outermost pixels. Outside them is
//! zero.

use rouge_base::{
    Buffer, Coefficient, Cost, Hint, Matrix, ONE, Par, Pointer, Result, Status, Type, Value, View,
    ZERO, for_each,
};
use rouge_dense::{Precision, axpy, combine, dot};

use crate::descriptors::{Described, Lists, Slot, create, destroy, set};
use crate::handle::Caller;
use crate::layout::{DataType, Layout, check_float};
use crate::legacy::Given;
use crate::tensor::Tensor;

routines! {
    "CreateSpatialTransformerDescriptor" => create::<Transformer>,
    "DestroySpatialTransformerDescriptor" => destroy::<Transformer>,
    "SetSpatialTransformerNdDescriptor" => set_transformer,
    "SpatialTfGridGeneratorForward" => |caller, own, theta, grid| {
        generate(caller, own, [theta, grid], false)
    },
    "SpatialTfGridGeneratorBackward" => |caller, own, grid, theta| {
        generate(caller, own, [theta, grid], true)
    },
    "SpatialTfSamplerForward" => sample,
    "SpatialTfSamplerBackward" => sample_back,
}

/// The type and the lengths of the result.
#[derive(Clone, Copy)]
struct Transformer(Type, [usize; 4]);

fn set_transformer(
    slot: Slot<Transformer>,
    _bilinear: Hint<0>,
    DataType(ty): DataType,
    Lists([lengths]): Lists<1>,
) -> Result {
    let lengths = Layout::packed(ty, &lengths, false)?.lengths()[..].try_into();
    let lengths =
        lengths.map_err(|_| Status::NotSupported.because("the images must have two axes of space"));
    set(slot, check_float(ty).and(lengths).map(|it| Transformer(ty, it)))
}

impl Transformer {
    /// A column for each point of each image.
    fn grid(self, pointer: Pointer) -> Matrix {
        let Transformer(ty, [batch, _, height, width]) = self;
        pointer.matrix(ty, 2, batch * height * width, 2)
    }

    fn check(self, x: &Layout, y: &Layout) -> Result<Cost> {
        let Transformer(_, lengths @ [batch, channels, ..]) = self;
        y.check_lengths(&lengths, false).and_then(|()| check_float(x.ty))?;
        let fits = x.axes.len() == 4 && x.lengths().starts_with(&[batch, channels]);
        Status::InvalidValue.unless(fits, "the images differ in their batch or their channels")?;
        Ok(Cost::elements(y.count() / channels * (channels + 200)).times(8))
    }
}

/// `grid = theta * (x, y, 1)`, or the gradient of `theta` from that of the grid.
fn generate(
    caller: Caller,
    Described(own): Described<Transformer>,
    [theta, grid]: [Pointer; 2],
    is_gradient: bool,
) -> Result {
    let Transformer(ty, [batch, _, height, width]) = own;
    let (theta, grid, points) = (theta.matrix(ty, 3, 2 * batch, 3), own.grid(grid), height * width);
    let operands =
        if is_gradient { (theta.write(), grid.read()) } else { (theta.read(), grid.write()) };
    caller.submit(Cost::elements(batch * points).times(20), operands, move |(theta, grid), par| {
        let (plain, precision) = (Buffer::zeros(Type::F64, 3, points), Precision::of(ty.scalar()));
        let spread = |at: usize, length: usize| 2.0 * at as f64 / (length - 1).max(1) as f64 - 1.0;
        for at in 0..points {
            let point = [spread(at % width, width), spread(at / width, height), 1.0];
            point.into_iter().enumerate().for_each(|(row, it)| plain.view().set(row, at, it));
        }
        for image in 0..batch {
            let (theta, grid) = (
                theta.block(.., 2 * image..2 * image + 2),
                grid.block(.., image * points..(image + 1) * points),
            );
            match is_gradient {
                true => precision.gemm(ONE, plain.view(), grid.t(), ZERO, theta, par),
                false => precision.gemm(ONE, theta.t(), plain.view(), ZERO, grid, par),
            }
        }
    })
}

/// One image, with a column for each pixel.
struct Image<'run> {
    stored: Tensor<'run>,
    pixels: Buffer,
}

impl<'run> Image<'run> {
    fn zeros(batch: &Tensor<'run>, index: usize) -> Image<'run> {
        let stored = batch.block(Some(index..index + 1)).permuted(&[0, 2, 3, 1]);
        let lengths = stored.lengths();
        Image {
            pixels: Buffer::zeros(batch.ty().scalar(), lengths[3], lengths[1] * lengths[2]),
            stored,
        }
    }

    fn load(batch: &Tensor<'run>, index: usize) -> Image<'run> {
        let image = Image::zeros(batch, index);
        image.stored.in_buffer(&image.pixels).assign(&image.stored);
        image
    }

    fn store(&self, [alpha, beta]: [Value; 2]) {
        self.stored.combine(alpha, &self.stored.in_buffer(&self.pixels), beta);
    }

    /// Each pixel that a point falls between, with its weight and that weight's gradient.
    fn neighbours(&self, point: View) -> impl Iterator<Item = (usize, f64, [f64; 2])> {
        let sides = [0, 1].map(|axis| {
            let length = self.stored.axes[2 - axis].length;
            let scale = (length - 1) as f64 / 2.0;
            let place = (point.get(axis, 0).re + 1.0) * scale;
            let (low, share) = (place.floor(), place - place.floor());
            let is_inside = move |it: &(f64, f64, f64)| (0.0..length as f64).contains(&it.0);
            [(low, 1.0 - share, -scale), (low + 1.0, share, scale)].into_iter().filter(is_inside)
        });
        let ([across, down], width) = (sides, self.stored.axes[2].length);
        down.flat_map(move |(y, y_weight, y_slope)| {
            across.clone().map(move |(x, x_weight, x_slope)| {
                (
                    y as usize * width + x as usize,
                    x_weight * y_weight,
                    [x_slope * y_weight, y_slope * x_weight],
                )
            })
        })
    }
}

fn sample(
    caller: Caller,
    Described(own): Described<Transformer>,
    alpha: Pointer,
    (x, from): Given,
    grid: Pointer,
    beta: Pointer,
    (y, to): Given,
) -> Result {
    let coefficients = [x.coefficient(alpha)?, x.coefficient(beta)?];
    let operands = (x.read(from), own.grid(grid).read(), y.scaled_by(to, coefficients[1]));
    caller.submit(own.check(&x, &y)?, operands, move |(x, grid, y), par| {
        for_each(par, own.1[0], &|index| {
            let (x, y) = (Image::load(&x, index), Image::zeros(&y, index));
            let (from, to) = (x.pixels.view(), y.pixels.view());
            for at in 0..to.cols() {
                for (pixel, weight, _) in x.neighbours(grid.col(index * to.cols() + at)) {
                    axpy(weight.into(), from.col(pixel), to.col(at));
                }
            }
            y.store(coefficients);
        });
    })
}

fn sample_back(
    caller: Caller,
    Described(own): Described<Transformer>,
    (alpha, (x, x_at), beta, (dx, dx_at)): (Pointer, Given, Pointer, Given),
    (grid_alpha, (dy, dy_at), grid, grid_beta, d_grid): (Pointer, Given, Pointer, Pointer, Pointer),
) -> Result {
    dx.check_lengths(&x.lengths(), false)?;
    let [alpha, beta, grid_alpha, grid_beta] =
        [alpha, beta, grid_alpha, grid_beta].map(|it| x.coefficient(it));
    let (coefficients, grid_alpha, grid_beta) = ([alpha?, beta?], grid_alpha?, grid_beta?);
    let d_grid = own.grid(d_grid).scaled_by(Coefficient::Known(grid_beta));
    let operands = (
        x.read(x_at),
        dy.read(dy_at),
        own.grid(grid).read(),
        dx.scaled_by(dx_at, coefficients[1]),
        d_grid,
    );
    caller.submit(own.check(&x, &dy)?.times(2), operands, move |(x, dy, grid, dx, d_grid), par| {
        for_each(par, own.1[0], &|index| {
            let (x, dy, dx) =
                (Image::load(&x, index), Image::load(&dy, index), Image::zeros(&dx, index));
            let points = dy.pixels.view().cols();
            for at in 0..points {
                let (gradient, point, mut sums) =
                    (dy.pixels.view().col(at), index * points + at, [0.0; 2]);
                for (pixel, weight, slopes) in x.neighbours(grid.col(point)) {
                    axpy(weight.into(), gradient, dx.pixels.view().col(pixel));
                    let product = dot(gradient, x.pixels.view().col(pixel), Par::Seq).re;
                    sums = [0, 1].map(|axis| sums[axis] + slopes[axis] * product);
                }
                combine(grid_alpha, View::of(&mut sums), grid_beta, d_grid.col(point));
            }
            dx.store(coefficients);
        });
    })
}
