package io.weirgate.spring;

import io.weirgate.spring.AnnotatedRules.Place;
import java.lang.reflect.Method;
import java.util.List;
import java.util.Objects;
import java.util.stream.Stream;
import org.springframework.beans.factory.ListableBeanFactory;
import org.springframework.core.MethodIntrospector;
import org.springframework.util.ClassUtils;
import org.springframework.util.ReflectionUtils.MethodFilter;

/** Finds every {@link RateLimit} in an application, so that one that could never apply stops start-up. */
final class AnnotatedBeans {
    private AnnotatedBeans() {
    }

    static List<Place> find(ListableBeanFactory beans) {
        return Stream.of(beans.getBeanDefinitionNames())
                .<Class<?>>map(name -> beans.getType(name, false))
                .filter(Objects::nonNull)
                .<Class<?>>map(ClassUtils::getUserClass)
                .filter(type -> !type.getName().matches("(java|jakarta|jdk|com\\.sun|org\\.springframework)\\..*"))
                .distinct()
                .flatMap(AnnotatedBeans::places)
                .filter(place -> !place.annotations().isEmpty())
                .toList();
    }

    private static Stream<Place> places(Class<?> type) {
        MethodFilter every = method -> true;
        Stream<Method> methods = MethodIntrospector.selectMethods(type, every).stream();
        return Stream.concat(Stream.of(new Place(type, null)), methods.map(method -> new Place(type, method)));
    }
}
