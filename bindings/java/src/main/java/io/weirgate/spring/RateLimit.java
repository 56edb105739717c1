package io.weirgate.spring;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Repeatable;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/**
 * Limits a controller method or, on a class, all of its methods together.
 *
 * <p>Each element is the key of a policy's rule with the same name, and may hold {@code ${placeholders}}. All the
 * annotations of a method and its class apply, and a request that one refuses uses up none of them.
 */
@Documented
@Retention(RetentionPolicy.RUNTIME)
@Target({ElementType.METHOD, ElementType.TYPE})
@Repeatable(RateLimit.List.class)
public @interface RateLimit {
    /** Rates such as {@code 100/hour}. With none and no {@link #concurrency}, 100/minute. */
    String[] value() default {};

    /** Limits of one name count together. Without one, a limit is known by its application and its method. */
    String name() default "";

    /** Whose counter: attributes such as {@code ip}, or {@code global}. By default the user, else the address. */
    String[] key() default {};

    /** token_bucket, leaky_bucket, fixed_window, sliding_log or sliding_window. */
    String algorithm() default "";

    /** What a token bucket holds. */
    String burst() default "";

    /** What may wait in a leaky bucket. */
    String queue() default "";

    /** A number or an attribute's name. */
    String cost() default "";

    /** Charged until the true cost is settled. */
    String estimate() default "";

    /** The outcomes that count: failures, successes or statuses. */
    String[] count() default {};

    /** Whether a success forgets what the key has used. */
    boolean clearOnSuccess() default false;

    /** How many requests may be in flight. */
    String concurrency() default "";

    /** Entries such as {@code premium=3x}. */
    String[] tiers() default {};

    /** How many more are admitted past the limit, flagged as degraded; or unlimited. */
    String degrade() default "";

    /** Whether the limit only reports what it would refuse. */
    boolean shadow() default false;

    /** local, allow or deny. */
    String onStoreFailure() default "";

    /** Holds repeated annotations. */
    @Documented
    @Retention(RetentionPolicy.RUNTIME)
    @Target({ElementType.METHOD, ElementType.TYPE})
    @interface List {
        RateLimit[] value();
    }
}
