# Makes tests/r/gam.json: Rscript tests/r/gam.R > tests/r/gam.json. Run with mgcv 1.8-41.
# mgcv's REML fits, with our knots: B-splines at even quantiles of the distinct values.
suppressMessages(library(mgcv))
set.seed(1)
n <- 300
d <- data.frame(a = runif(n), b = runif(n), c = runif(n), z = rnorm(n), w = runif(n, 0.5, 2))
d$g <- factor(sample(c("p", "q", "r"), n, TRUE))
d$h <- factor(sample(10:21, n, TRUE))
d$many <- factor(sample(rep(101:210, length.out = n)))
d[1:5] <- round(d[1:5], 4)
f <- with(d, sin(6 * a) + b^2 + 0.3 * (g == "q") + rnorm(12, 0, 0.3)[h] + 0.15 * z * a)
d$y <- round(f + with(d, 0.5 * cos(4 * a * c) + rnorm(110, 0, 0.3)[many]) + rnorm(n, 0, 0.5), 4)
d$event <- rbinom(n, 1, plogis(1.5 * f - 0.5))
d$trials <- sample(c(2, 4, 5, 8), n, TRUE)
d$share <- rbinom(n, d$trials, plogis(f)) / d$trials
d$count <- rpois(n, exp(f + 0.3 * d$z))
d$clumped <- rnbinom(n, size = 2, mu = exp(f + 1))
d$amount <- signif(rgamma(n, 3, 3 / exp(f)), 5)
d$claim <- signif(50 * rgamma(n, rpois(n, exp(f / 2)) * 2, 2 / exp(f / 2)), 5)

breaks <- function(x, count) quantile(unique(x), seq(0, 1, length.out = count), names = FALSE)
open_knots <- function(x, k) c(rep(min(x), 3), breaks(x, k - 2), rep(max(x), 3))
with_k <- function(k) lapply(d[c("a", "b", "c")], open_knots, k)
cyclic <- list(a = breaks(c(d$a, min(d$a) + 1), 9), b = with_k(8)$b)
cubic <- list(c(3, 2), c(3, 2))
curves <- function(y) as.formula(paste(y, '~ s(a, bs="bs", k=8) + s(b, bs="bs", k=8) + s(c, bs="bs", k=8) + g'))
fit <- function(formula, knots = with_k(8), ...) {
  gam(formula, data = d, knots = knots, method = "REML", ...,
      control = gam.control(epsilon = 1e-10, newton = list(conv.tol = 1e-9)))
}

fits <- list(
  gaussian = fit(curves("y")),
  weights = gam(curves("y"), data = d, knots = with_k(8), method = "REML", weights = w),
  select = fit(curves("y"), select = TRUE),
  logit = fit(curves("event"), family = binomial),
  probit = fit(curves("event"), family = binomial("probit")),
  cloglog = fit(curves("event"), family = binomial("cloglog")),
  shares = gam(curves("share"), data = d, knots = with_k(8), method = "REML", family = binomial, weights = trials),
  poisson = fit(curves("count"), family = poisson),
  offset = fit(update(curves("count"), ~ . + offset(z)), family = poisson),
  negative_binomial = fit(curves("clumped"), family = nb()),
  gamma = fit(curves("amount"), family = Gamma("log")),
  tweedie = fit(curves("claim"), family = tw()),
  periodic = fit(y ~ s(a, bs = "cc", k = 9) + s(b, bs = "bs", k = 8), cyclic),
  by_factor = fit(y ~ g + s(a, bs = "bs", k = 8, by = g)),
  by_number = fit(y ~ s(a, bs = "bs", k = 8) + s(b, bs = "bs", k = 8, by = z)),
  te = fit(y ~ te(a, c, bs = "bs", k = 5, m = cubic, np = FALSE), with_k(5)),
  ti = fit(y ~ s(a, bs = "bs", k = 5) + s(c, bs = "bs", k = 5) + ti(a, c, bs = "bs", k = 5, m = cubic, np = FALSE), with_k(5)),
  products = fit(y ~ s(a, bs = "bs", k = 8) + g * z + b:c),
  random = fit(y ~ s(a, bs = "bs", k = 8) + s(h, bs = "re") + s(h, z, bs = "re")),
  random_many = fit(y ~ s(a, bs = "bs", k = 8) + s(many, bs = "re")),
  random_counts = fit(clumped ~ s(a, bs = "bs", k = 8) + s(many, bs = "re"), family = poisson)
)

list_of <- function(v) paste0("[", paste(if (is.numeric(v)) signif(v, 7) else paste0('"', v, '"'), collapse = ","), "]")
object_of <- function(items, sep = ", ") paste0("{", paste0('"', names(items), '": ', items, collapse = sep), "}")
describe <- function(m) {
  s <- summary(m)
  object_of(lapply(list(
    eta = m$linear.predictors[1:25], se = predict(m, se.fit = TRUE)$se.fit[1:25],
    df = sum(m$edf), term_df = s$edf, p_values = s$s.pv, plain_p_values = c(s$pTerms.pv, 0)[seq_along(s$pTerms.pv)],
    reml = m$gcv.ubre, scale = m$sig2, deviance = m$deviance, explained = s$dev.expl, aic = AIC(m),
    parameter = if (is.null(m$family$getTheta)) 0 else m$family$getTheta(TRUE)
  ), function(v) list_of(as.numeric(v))))
}
cat(object_of(c(list(data = object_of(lapply(d, list_of), ",\n")), lapply(fits, describe)), ",\n"), "\n")
