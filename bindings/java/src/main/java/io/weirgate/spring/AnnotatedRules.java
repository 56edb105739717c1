package io.weirgate.spring;

import java.lang.reflect.AnnotatedElement;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Predicate;
import java.util.function.UnaryOperator;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.springframework.core.annotation.MergedAnnotation;
import org.springframework.core.annotation.MergedAnnotations;
import org.springframework.core.annotation.MergedAnnotations.SearchStrategy;

/** Reads {@link RateLimit} annotations as the rules of a policy. */
final class AnnotatedRules {
    private static final Pattern NOT_IN_NAME = Pattern.compile("[^\\w.]");

    private final UnaryOperator<String> placeholders;
    private final List<Place> annotated;

    /**
     * One annotation.
     *
     * @param view the class or method by which its counts are known, unless it has a name
     * @param formerName the default name under which version 0.1.0 stored its counts
     */
    record Rule(Map<String, Object> keys, String view, String formerName) {
    }

    /** A controller, with one of its methods or, for the class's own annotations, null. */
    record Place(Class<?> type, Method method) {
        Place wholeClass() {
            return new Place(type, null);
        }

        /** The nearest declaration's, so that an overriding method replaces its parent's limits. */
        List<RateLimit> annotations() {
            AnnotatedElement element = method == null ? type : method;
            var all = MergedAnnotations.from(element, SearchStrategy.TYPE_HIERARCHY).stream(RateLimit.class).toList();
            return all.stream()
                    .filter(found -> found.getAggregateIndex() == all.get(0).getAggregateIndex())
                    .map(MergedAnnotation::synthesize)
                    .toList();
        }

        String shortName() {
            return NOT_IN_NAME.matcher(type.getSimpleName() + (method == null ? "" : "." + method.getName()))
                    .replaceAll("_");
        }

        @Override
        public String toString() {
            return type.getName() + (method == null ? "" : "." + method.getName()
                    + Stream.of(method.getParameterTypes()).map(Class::getName).toList());
        }
    }

    AnnotatedRules(Collection<Place> handlers, UnaryOperator<String> placeholders) {
        this.placeholders = placeholders;
        this.annotated = handlers.stream()
                .flatMap(handler -> Stream.of(handler, handler.wholeClass()))
                .distinct()
                .filter(place -> !place.annotations().isEmpty())
                .toList();
    }

    /** The rules of a handler's class, and then its own. */
    List<Rule> of(Place handler) {
        List<Rule> rules = new ArrayList<>();
        for (Place place : List.of(handler.wholeClass(), handler)) {
            int number = 0;
            for (RateLimit annotation : place.annotations()) {
                String formerName = name(place, other -> true) + (++number == 1 ? "" : "-" + number);
                rules.add(new Rule(rule(annotation, place), view(place), formerName));
            }
        }
        return rules;
    }

    /** Overloaded methods need their parameters to tell them apart. Any other can gain one, and keep its counts. */
    private String view(Place place) {
        return name(place, other -> other.type().getPackageName().equals(place.type().getPackageName()));
    }

    /** The short name, with a hash of the signature if any of the {@code rivals} has that name too. */
    private String name(Place place, Predicate<Place> rivals) {
        String name = place.shortName();
        boolean isUnique = annotated.stream().filter(rivals).map(Place::shortName).filter(name::equals).count() == 1;
        return isUnique ? name : name + "-" + Integer.toHexString(place.toString().hashCode());
    }

    private Map<String, Object> rule(RateLimit limit, Place place) {
        Map<String, Object> rule = new LinkedHashMap<>();
        put(rule, "name", limit.name());
        put(rule, "limit", limit.value());
        put(rule, "key", limit.key());
        put(rule, "algorithm", limit.algorithm());
        put(rule, "burst", limit.burst());
        put(rule, "queue", limit.queue());
        put(rule, "cost", limit.cost());
        put(rule, "estimate", limit.estimate());
        put(rule, "count", limit.count());
        put(rule, "concurrency", limit.concurrency());
        put(rule, "degrade", limit.degrade());
        put(rule, "on_store_failure", limit.onStoreFailure());
        rule.put("clear_on_success", limit.clearOnSuccess());
        rule.put("shadow", limit.shadow());
        if (limit.tiers().length > 0) {
            rule.put("tiers", tiers(limit, place));
        }
        if (!rule.containsKey("concurrency")) {
            rule.putIfAbsent("limit", "100/minute");
        }
        if (rule.get("cost") instanceof String cost && cost.matches("(request|response)_bytes")) {
            throw mistake(place, "only the filter sees a body's size: put `cost: " + cost + "` in the policy");
        }
        return rule;
    }

    private Map<String, List<String>> tiers(RateLimit limit, Place place) {
        Map<String, List<String>> tiers = new LinkedHashMap<>();
        for (String entry : limit.tiers()) {
            String[] parts = placeholders.apply(entry).strip().split("\\s*[=:]\\s*", 2);
            if (parts.length < 2) {
                throw mistake(place, "option `tiers`: expected an entry such as premium=3x, not \"" + entry + '"');
            }
            tiers.computeIfAbsent(parts[0], tier -> new ArrayList<>()).add(parts[1]);
        }
        return tiers;
    }

    private void put(Map<String, Object> rule, String key, String value) {
        if (!value.isEmpty()) {
            rule.put(key, placeholders.apply(value));
        }
    }

    private void put(Map<String, Object> rule, String key, String[] values) {
        if (values.length > 0) {
            rule.put(key, Stream.of(values).map(placeholders).toList());
        }
    }

    static IllegalArgumentException mistake(Place place, String cause) {
        return new IllegalArgumentException("@RateLimit on " + place.shortName() + ": " + cause);
    }
}
