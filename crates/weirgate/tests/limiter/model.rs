//! Each algorithm from its definition. The model keeps all that it has admitted, and works everything out from that.

#[derive(Clone, Debug)]
pub struct Model {
    pub algorithm: &'static str,
    pub count: i128,
    /// In microseconds.
    pub window: i128,
    /// The burst or queue; for a window, the count.
    pub capacity: i128,
    /// Times and costs.
    pub admitted: Vec<(i128, i128)>,
}

impl Model {
    pub fn settings(&self) -> String {
        let capacity = match self.algorithm {
            "token_bucket" => format!(", burst: {}", self.capacity),
            "leaky_bucket" => format!(", queue: {}", self.capacity),
            _ => String::new(),
        };
        format!("algorithm: {}, limit: {}/{}us{capacity}", self.algorithm, self.count, self.window)
    }

    /// Makes it as if an admitted cost had been known: a refund comes off the past, and an overrun arrives now.
    pub fn correct(&mut self, index: usize, change: i128, now: i128) {
        self.admitted[index].1 += change.min(0);
        self.admitted.push((now, change.max(0)));
    }

    /// What is in use, times the window.
    fn load(&self, now: i128) -> i128 {
        let sum = |counts: &dyn Fn(i128) -> bool| -> i128 {
            self.admitted.iter().filter(|(at, _)| counts(*at)).map(|(_, cost)| cost).sum()
        };
        let (window, index) = (self.window, now / self.window);
        match self.algorithm {
            "fixed_window" => sum(&|at| at / window == index) * window,
            "sliding_log" => sum(&|at| at > now - window) * window,
            "sliding_window" => {
                sum(&|at| at / window == index) * window + sum(&|at| at / window == index - 1) * (window - now % window)
            }
            // A bucket holds the most by which any stretch of time up to now has outrun the rate.
            _ => {
                let outrun = |&(from, _): &(i128, i128)| sum(&|at| at >= from) * window - (now - from) * self.count;
                self.admitted.iter().map(outrun).fold(0, i128::max)
            }
        }
    }

    pub fn fits(&self, now: i128, cost: i128) -> bool {
        let own = if self.algorithm == "leaky_bucket" { 0 } else { cost };
        self.load(now) + own * self.window <= self.capacity * self.window
    }

    pub fn delay_ms(&self, now: i128) -> u64 {
        if self.algorithm == "leaky_bucket" {
            (self.load(now) as u128).div_ceil(self.count as u128 * 1000) as u64
        } else {
            0
        }
    }

    pub fn remaining(&self, now: i128) -> u64 {
        let leaving = i128::from(self.algorithm == "leaky_bucket");
        ((self.capacity + leaving) * self.window - self.load(now)).div_euclid(self.window).clamp(0, self.capacity)
            as u64
    }

    pub fn is_whole(&self, now: i128) -> bool {
        self.load(now) == 0
    }
}
