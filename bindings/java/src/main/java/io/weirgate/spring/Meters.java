package io.weirgate.spring;

import io.micrometer.core.instrument.FunctionCounter;
import io.micrometer.core.instrument.Gauge;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.Tags;
import io.micrometer.core.instrument.binder.MeterBinder;
import io.weirgate.internal.Engine;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import org.springframework.context.ApplicationListener;
import org.springframework.context.event.ContextRefreshedEvent;

/** Gives Micrometer the metrics of the filter and the annotations. They are read only when a registry asks. */
final class Meters implements MeterBinder, ApplicationListener<ContextRefreshedEvent> {
    /** A registry asks for one series at a time, so one reading serves a whole scrape. */
    private static final long FRESH_NANOS = Duration.ofMillis(50).toNanos();
    private static final Pattern SAMPLE = Pattern.compile("(?m)^(\\w+)(?:\\{(.*)})? (\\S+)$");
    private static final Pattern LABEL = Pattern.compile("(\\w+)=\"([^\"]*)\"");

    private final Engines engines;
    private final List<MeterRegistry> registries = new CopyOnWriteArrayList<>();
    private volatile Reading latest = new Reading(Map.of(), System.nanoTime());

    private record Series(String name, Tags tags) {
        /** Whether each engine has a part of its own. The rest describe the store or the process, which all share. */
        boolean addsUp() {
            return name.matches("weirgate_(requests|decisions|remaining_ratio|store_duration)_.*");
        }
    }

    private record Reading(Map<Series, Double> values, long at) {
    }

    Meters(Engines engines) {
        this.engines = engines;
    }

    @Override
    public void bindTo(MeterRegistry registry) {
        registries.add(registry);
        read().keySet().forEach(series -> register(series, registry));
    }

    /** The annotations' engines may have been opened after the registries were bound. */
    @Override
    public void onApplicationEvent(ContextRefreshedEvent event) {
        read();
    }

    private double value(Series series) {
        Reading reading = latest;
        return (System.nanoTime() - reading.at() < FRESH_NANOS ? reading.values() : read()).getOrDefault(series, 0.0);
    }

    /** Also registers the series that are new, such as those of a rule that a reload has added. */
    private Map<Series, Double> read() {
        Map<Series, Double> values = new HashMap<>();
        for (Engine engine : engines.all()) {
            String limiter = engines.belongsToFilter(engine) ? "filter" : "annotations";
            SAMPLE.matcher(engine.metrics()).results().forEach(sample -> {
                Series series = series(sample, limiter);
                double value = Double.parseDouble(sample.group(3));
                values.merge(series, value, (sum, next) -> series.addsUp() ? sum + next : sum);
            });
        }
        Map<Series, Double> before = latest.values();
        latest = new Reading(values, System.nanoTime());
        values.keySet().stream()
                .filter(series -> !before.containsKey(series))
                .forEach(series -> registries.forEach(registry -> register(series, registry)));
        return values;
    }

    private static Series series(MatchResult sample, String limiter) {
        // One request can meet both the filter and an annotation.
        Tags tags = sample.group(1).equals("weirgate_requests_total") ? Tags.of("limiter", limiter) : Tags.empty();
        for (MatchResult label : LABEL.matcher(sample.group(2) == null ? "" : sample.group(2)).results().toList()) {
            tags = tags.and(label.group(1), label.group(2));
        }
        return new Series(sample.group(1), tags);
    }

    /** Micrometer cannot be handed a histogram, so the buckets are gauges, named as its own are. */
    private void register(Series series, MeterRegistry registry) {
        String name = series.name().replaceAll("_total$", "").replaceAll("_bucket$", "_histogram").replace('_', '.');
        if (series.name().endsWith("_total")) {
            FunctionCounter.builder(name, this, meters -> meters.value(series)).tags(series.tags()).register(registry);
        } else {
            Gauge.builder(name, this, meters -> meters.value(series)).tags(series.tags()).register(registry);
        }
    }
}
