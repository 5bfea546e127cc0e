//! Which SIMD instructions to use.

use fearless_simd::Level;

/// Every SIMD level that this CPU has, by name, best first.
pub(crate) fn levels() -> Vec<(&'static str, Level)> {
    let best = Level::new();
    #[cfg(target_arch = "x86_64")]
    let named = [
        ("avx512", best.as_avx512().map(Level::Avx512)),
        ("avx2", best.as_avx2().map(Level::Avx2)),
        ("sse4.2", best.as_sse4_2().map(Level::Sse4_2)),
        ("sse2", best.as_sse2().map(Level::Sse2)),
    ];
    #[cfg(not(target_arch = "x86_64"))]
    let named = [("native", Some(best))];
    named.into_iter().filter_map(|(name, level)| Some((name, level?))).collect()
}

/// The best level, unless `UPSAMP_SIMD` names another that this CPU has.
pub(crate) fn level() -> Level {
    static CHOSEN: std::sync::LazyLock<Level> = std::sync::LazyLock::new(|| {
        let wanted = std::env::var("UPSAMP_SIMD").unwrap_or_default();
        levels().into_iter().find(|(name, _)| *name == wanted).map_or(Level::new(), |(_, level)| level)
    });
    *CHOSEN
}
